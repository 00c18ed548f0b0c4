"""Alignment, ring buffers, triggers and events. No I/O and no clock: time is passed in."""
