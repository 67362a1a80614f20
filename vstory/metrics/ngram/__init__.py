"""The metrics of shared words. Nothing is imported here, since a training reads `meteor` alone."""
