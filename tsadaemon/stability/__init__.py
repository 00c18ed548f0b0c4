"""The physical look-ahead: machines fitted to the event, and simulated on."""
