"""One file per trainable network."""
