"""Does the data suit the bundle? The pipeline asks every second, and `check` looks for the fixes."""
