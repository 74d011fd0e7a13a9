"""Running tasks on other processes and machines."""
