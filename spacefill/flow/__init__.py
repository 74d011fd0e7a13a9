"""The Gaussianizer: its map, how that is fitted and trained, its draws and its report."""
