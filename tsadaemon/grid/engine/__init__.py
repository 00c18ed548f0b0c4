"""Turns the models' block diagrams into SIMD code, and integrates it."""
