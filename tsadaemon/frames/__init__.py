"""The frame and recording types, the channel map and degradations."""
