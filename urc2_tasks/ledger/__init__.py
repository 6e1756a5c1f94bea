"""The record of every example, vote and decision; the only code that speaks SQL."""
