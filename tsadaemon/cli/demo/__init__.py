"""The demo: a broker, the daemon and the replay tool on this machine, and two faults sent through them."""
