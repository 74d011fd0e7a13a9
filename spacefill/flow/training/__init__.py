"""Training a Gaussianizer: the one-to-one map by its likelihood, or a plain MLP."""
