"""Changes to a dataset that no run makes. docs/upkeep.md describes each."""
