"""Payload formats. Each module has a `Reader`; to add one, write the module and list it in `decoder.FORMATS`."""
