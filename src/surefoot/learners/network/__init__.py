"""The learner that trains a network in rounds. All of it needs torch."""
