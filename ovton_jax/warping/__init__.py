"""Warps garments onto people."""
