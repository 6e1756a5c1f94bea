"""The steps of a certification, which bounds the errors of the labels as they are, and changes none."""
