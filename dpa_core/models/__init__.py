"""The click, conversion and lookalike models."""
