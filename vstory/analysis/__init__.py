"""The probe, nearest words and attention."""
