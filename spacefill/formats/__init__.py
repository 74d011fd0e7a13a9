"""File formats, on arrays and metadata."""
