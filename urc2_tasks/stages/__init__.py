"""The steps of a run, and the other operations that join files, models and the ledger."""
