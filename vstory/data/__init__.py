"""Data sets as records: images, sequences and stories."""
