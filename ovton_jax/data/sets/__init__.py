"""Downloaded data sets, and turning them into record sets."""
