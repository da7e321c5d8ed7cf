"""Planning and training a chain: the rules, the models and the ledger put together."""
