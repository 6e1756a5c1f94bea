"""What people read: a run's report, an example's story and an export's data card."""
