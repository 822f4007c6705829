"""Agents that start later steps on a guess at the present one, and keep them if it was right."""
