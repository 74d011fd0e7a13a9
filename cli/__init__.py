"""The spacefill command."""
