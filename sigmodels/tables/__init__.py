"""The user's data, read by name: columns, dtypes, gaps, and arguments with a value for each row."""
