"""A transient-stability monitor for PMU streams."""
