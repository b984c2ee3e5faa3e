"""Summaries, plots and tidy frames, made from the public members of a result."""
