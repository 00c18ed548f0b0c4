"""Checks that the data suits the bundle. The pipeline runs them every second, and `check` proposes fixes."""
