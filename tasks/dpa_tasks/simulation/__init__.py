"""The closed loop: the simulated market, with real serving, ingest and training on its clock."""
