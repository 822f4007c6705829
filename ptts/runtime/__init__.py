"""What a strategy touches: its context, its traces, and the base classes of plug-ins."""
