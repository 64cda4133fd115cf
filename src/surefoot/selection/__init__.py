"""Chooses the samples that each round trains on, by a score, an order and a pacing."""
