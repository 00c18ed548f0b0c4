"""Reproductions of published methods. Needs torch."""
