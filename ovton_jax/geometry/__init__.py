"""Warps, boxes, heatmaps and garment outlines."""
