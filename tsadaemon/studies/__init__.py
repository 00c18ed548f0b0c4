"""Five published methods, each reproduced on simulated faults, and their comparison. Needs torch."""
