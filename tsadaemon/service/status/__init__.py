"""Finding the daemon's problems, and publishing a status that does not flap."""
