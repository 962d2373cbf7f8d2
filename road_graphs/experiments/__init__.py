"""One spec, one runner and one row of results; and their tables."""
