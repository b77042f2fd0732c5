"""Scores for pictures and labels."""
