"""How many wrong labels each workflow leaves, on the same probabilities and the same votes."""
