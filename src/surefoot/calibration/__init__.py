"""Whether predicted probabilities can be trusted, and how to mend them."""
