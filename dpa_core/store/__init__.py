"""Events and the ledger, on disk."""
