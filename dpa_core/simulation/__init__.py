"""A simulated marketplace, whose true rates are known."""
