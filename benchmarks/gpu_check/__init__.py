"""Everything that needs a GPU, on random weights and made-up texts."""
