"""Writing and upgrading a project outside the checkout."""
