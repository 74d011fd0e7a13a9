"""The one-to-one Gaussianizer: its column maps, how they are fitted, and what it can answer."""
