"""Measuring accuracy and cost."""
