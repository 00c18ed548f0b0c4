"""The web console, and the event view that `explain` also writes as a file."""
