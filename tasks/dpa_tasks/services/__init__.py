"""The servers that `dpa up` runs, and their supervision."""
