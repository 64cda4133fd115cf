"""Many runs and one answer: the study file, its plan, executors, statistics and claims."""
