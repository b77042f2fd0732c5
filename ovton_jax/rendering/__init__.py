"""Runs the renderer, and composites its result at the source image's resolution."""
