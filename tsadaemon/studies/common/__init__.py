"""What the studies share: faults, signals, training, baselines, scores and reports."""
