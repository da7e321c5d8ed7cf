"""The rules by which every event trains exactly once."""
