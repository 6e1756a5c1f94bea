"""Files that users bring and take away, and their validation."""
