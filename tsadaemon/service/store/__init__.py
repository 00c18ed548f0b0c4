"""Events, their revisions and recordings, and the outbox, in one SQLite file."""
