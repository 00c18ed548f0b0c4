"""The daemon's sockets, clocks and disk."""
