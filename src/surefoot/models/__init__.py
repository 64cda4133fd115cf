"""A finished model: its file, its answers, and its export."""
