"""From a revision to its outputs, at least once."""
