"""Trials of the daemon as a process, through Mosquitto. Each asserts its target and returns what it counted.

`python -m benchmarks.reliability` runs them at full size; the tests run them small.
"""
