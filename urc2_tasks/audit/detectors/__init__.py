"""Each kind of finding. A new `Detector` is a new file here."""
