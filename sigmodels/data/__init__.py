"""From a formula, data and options to the rows of a fit, in memory or in chunks."""
