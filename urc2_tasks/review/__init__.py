"""The review desk: a web application over the ledger's queue."""
