"""Drives other simulators. The scripts that import them run in the peers' own environment."""
