"""The work of URC², independent of the scheduler that runs it."""
