"""The serving state in SQLite, for one machine."""
