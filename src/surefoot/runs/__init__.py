"""The run folder, a run's only state: naming it, writing it and reading it."""
