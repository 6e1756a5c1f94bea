"""What a certification shares with a curation that has a target: the sample, its review and its bounds."""
