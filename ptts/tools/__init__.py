"""What a trace can call."""
