"""Labelling from seeds."""
