"""HTTP: the JSON interface, the metrics and the console."""
