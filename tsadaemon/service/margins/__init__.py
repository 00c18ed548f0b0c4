"""The live margins: screened in a process of their own, then published and stored."""
