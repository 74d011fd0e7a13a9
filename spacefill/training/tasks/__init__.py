"""What a run is trained on and judged by: Gaussian targets, a table, or pairs."""
