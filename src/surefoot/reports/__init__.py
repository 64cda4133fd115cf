"""Figures, pages and summaries, from numbers that are already computed."""
