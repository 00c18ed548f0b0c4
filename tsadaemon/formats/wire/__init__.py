"""Payload formats. To add one, write a module with a `Reader` and list it in `decoder.FORMATS`."""
