"""The exact search for each target's nearest point."""
