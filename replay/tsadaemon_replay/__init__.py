"""Streams simulated, recorded and degraded events to a daemon, and drills it."""
