"""Features, shared by training and serving."""
