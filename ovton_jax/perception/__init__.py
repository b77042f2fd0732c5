"""Analyses images of people and of garments."""
