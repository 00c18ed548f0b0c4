"""Commissioning: `check`, and the channel map that it proposes."""
