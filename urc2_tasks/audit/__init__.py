"""Finding what is wrong with a set of examples, with no votes: labels, copies, outliers, junk and more."""
