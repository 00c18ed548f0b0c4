"""Scoring the stored events for the model's scorecard."""
