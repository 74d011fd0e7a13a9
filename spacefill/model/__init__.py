"""Networks, and the ways to make and save them."""
