"""One loop and one result, and the methods that they serve."""
