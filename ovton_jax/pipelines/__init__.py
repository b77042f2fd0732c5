"""Inference flows."""
