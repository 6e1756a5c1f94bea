"""How the ledger's history and the report hold up as a dataset grows."""
