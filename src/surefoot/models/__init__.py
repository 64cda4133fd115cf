"""Networks, and a finished model: saving, loading, predicting."""
