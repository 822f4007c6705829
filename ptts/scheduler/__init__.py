"""Opens problems, admits their requests, and steps a live engine."""
