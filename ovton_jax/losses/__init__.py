"""Loss functions. Each returns one value per row of the batch."""
