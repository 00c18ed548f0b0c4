"""What the machine provides: addresses, folders, secrets, TLS and systemd."""
