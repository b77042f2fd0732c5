"""Pure Flax networks."""
