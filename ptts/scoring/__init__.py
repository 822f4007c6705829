"""Second models that only read: reward models, embedders and cross-encoders."""
