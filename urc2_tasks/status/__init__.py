"""Where datasets and their runs stand, in the words that `urc2 status` and every page use."""
