"""The Python entry point, with the models that it loads and the rollouts that it collects."""
