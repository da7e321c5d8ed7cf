"""OFFSET, the learner behind all three models."""
