"""The forward and backward passes."""
