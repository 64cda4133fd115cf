"""Compares recipes over many runs: the study file, its plan, executors, statistics and claims."""
