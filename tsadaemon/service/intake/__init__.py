"""From the broker's payloads to revisions, for the live stream and each test run."""
