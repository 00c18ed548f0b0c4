"""Verdicts against truth, and the reports made from them."""
