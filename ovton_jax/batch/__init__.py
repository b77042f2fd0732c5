"""Try-ons from files to files: one job, or a batch that can be resumed and split between hosts."""
