"""Character matching (CM), and the errors that it finds."""
