"""Photos, labels and training examples, on the host."""
