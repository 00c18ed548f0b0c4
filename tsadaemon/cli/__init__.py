"""The `tsadaemon` command."""
