"""Where events go: one file for each kind of output, listed in `registry.py`."""
