"""Feature stores: their format, the table of them, and the code that fills each."""
