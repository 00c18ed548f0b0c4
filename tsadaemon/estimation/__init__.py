"""What the network equations make of the measurements: the state, the topology and the bad data."""
