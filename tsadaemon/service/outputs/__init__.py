"""Where events go. To add a kind, write a file like `webhook.py` and give it a key in `Config`."""
