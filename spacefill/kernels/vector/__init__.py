"""The vector type, and arithmetic on tiles of samples."""
