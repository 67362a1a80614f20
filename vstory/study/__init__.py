"""Human studies: blind rating pages, and what the ratings say. Nothing here needs torch."""
