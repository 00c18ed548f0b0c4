"""Wire and file formats: bytes in, frames out."""
