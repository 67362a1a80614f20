"""Words, names, placeholders and mentions."""
