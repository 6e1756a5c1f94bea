"""Bounding how many labels reviewers would overturn, from a random sample."""
