"""Scores results and weights. Every report says how each of its figures was made."""
