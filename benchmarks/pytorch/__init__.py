"""The papers' recipes in plain PyTorch: the reference for parity tests, and the baseline for speed.

It shares no code with the package. Tensors are NCHW, and label maps are (batch, height, width) integers.
"""
