"""What runs inside the sandbox. It can import the standard library, and nothing else of ptts."""
