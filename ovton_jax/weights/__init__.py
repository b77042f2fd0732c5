"""Exported, bundled and pretrained weights."""
