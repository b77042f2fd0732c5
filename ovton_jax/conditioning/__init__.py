"""The inputs of the warp and the renderer, built alike for training and inference."""
