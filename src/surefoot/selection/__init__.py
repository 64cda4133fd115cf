"""Which samples each round trains on: score × order × pacing."""
