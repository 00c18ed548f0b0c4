"""IEEE C37.118 (2005 and 2011). Only `files` and `captures` do any I/O."""
