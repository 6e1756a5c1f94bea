"""The pages from which a lead runs a dataset: its state, its files, its settings and what can be done."""
