"""Reading and writing problems, results and recordings."""
