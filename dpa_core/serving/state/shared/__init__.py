"""The serving state in Redis, for several ad servers that share no disk."""
