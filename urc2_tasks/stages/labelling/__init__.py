"""A run that labels unlabelled examples from seeds. docs/labelling.md has the method."""
