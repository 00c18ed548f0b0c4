"""Networks, training and adaptation. Needs torch."""
