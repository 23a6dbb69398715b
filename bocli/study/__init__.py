"""A study: ask, tell and best over a stored history, the verdict on each result, and results from elsewhere."""
