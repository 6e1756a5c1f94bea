"""Whether certificates, targets and the figures of a run with no certificate hold, on real label errors."""
