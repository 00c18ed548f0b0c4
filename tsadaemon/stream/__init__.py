"""Alignment and ring buffers, as in a phasor data concentrator. No I/O and no clock: time is passed in."""
