"""Labels images and data sets for training."""
