"""Reading and writing problems and results."""
