"""Simulated traffic with known true rates."""
