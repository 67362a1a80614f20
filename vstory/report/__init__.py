"""The report page, the papers' analyses, and the page of one story."""
