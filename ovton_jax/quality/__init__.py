"""Estimates how good a try-on is, and names its likely faults."""
