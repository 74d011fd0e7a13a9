"""Starts that are taught a good range before SF is lowered."""
