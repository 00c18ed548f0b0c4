"""Stability margins: what would happen if a fault came now, and what to do about it."""
