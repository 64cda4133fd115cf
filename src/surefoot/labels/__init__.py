"""What is known of the labels: targets to train on, and how many are wrong."""
