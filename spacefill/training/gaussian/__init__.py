"""Training a network to map rows of data to N(0, I): one to one, or as a plain MLP."""
