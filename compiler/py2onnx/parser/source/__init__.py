"""A function's text, and what can be told from the text alone."""
