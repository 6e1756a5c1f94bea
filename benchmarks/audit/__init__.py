"""The audit beside cleanlab's Datalab, and on a million texts."""
