"""What spacefill is compared with."""
