"""`vstory doctor`: trying what a run will need, before the run."""
