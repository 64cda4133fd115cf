"""From samples as they were read to the inputs of a learner."""
