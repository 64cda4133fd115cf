"""Published selection methods, each written against the public `Policy` alone."""
