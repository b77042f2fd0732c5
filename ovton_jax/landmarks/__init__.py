"""Garment landmarks, fitted to masks and placed on bodies."""
