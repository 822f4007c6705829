"""What runs in a worker process, and only there: it calculates with the text of a model."""
