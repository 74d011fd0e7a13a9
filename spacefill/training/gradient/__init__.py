"""The trainers that follow a gradient."""
