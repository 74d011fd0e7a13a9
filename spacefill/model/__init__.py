"""Networks, and the ways to make, save and exchange them."""
