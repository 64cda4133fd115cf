"""What is done with calibrated probabilities."""
