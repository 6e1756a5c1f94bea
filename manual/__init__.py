"""Writes the reference pages of docs/ from the code. It is not shipped; run `python -m manual`."""
