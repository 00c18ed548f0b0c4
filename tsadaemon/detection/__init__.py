"""Disturbances and their timing, and loss of synchronism. No I/O and no clock: time is passed in."""
