"""Reads and writes files: images, label maps, text and locks."""
