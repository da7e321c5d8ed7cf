"""`dpa move`: from the embedded stores to shared ones."""
