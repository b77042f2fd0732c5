"""Our side of each workload, through the calls that the package itself makes."""
