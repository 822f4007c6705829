"""Threads and processes: the event loop, users' functions, and workers behind a pipe."""
