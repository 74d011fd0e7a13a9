"""Fitting what the map knows of each column alone, and the rules between columns."""
