"""Running the calls of a problem's traces. `scheduler/tool_loop.py` decodes between them."""
