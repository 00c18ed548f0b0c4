"""Timings beside their peers. `python -m benchmarks` runs them all."""
