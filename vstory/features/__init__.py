"""The table of feature stores, and the code that fills them."""
