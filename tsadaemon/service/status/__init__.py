"""What is wrong just now, and telling the world without flapping."""
