"""Planted label errors: does the belief find them, and do teachers gain from the curated labels?"""
