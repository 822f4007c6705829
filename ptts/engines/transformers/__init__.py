"""A continuously batched engine on transformers, for machines without vLLM."""
