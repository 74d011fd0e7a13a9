"""The original's experiments and the Lipschitz post's, repeated over several seeds."""
