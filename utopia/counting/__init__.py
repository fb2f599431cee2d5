"""Lines and zones, and the counts of what crosses and enters them."""
