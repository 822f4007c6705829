"""The runtime, the values it passes around, and the protocols of all that plugs into it."""
