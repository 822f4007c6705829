"""Reward models, and the running of any second language model that scores and never writes."""
