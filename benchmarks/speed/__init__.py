"""Each costly step beside its peer."""
