"""The restriction regressor, and its fits with 0, 1, 2, ... directions."""
