"""What runs exported networks: the wrapper, devices and caches."""
