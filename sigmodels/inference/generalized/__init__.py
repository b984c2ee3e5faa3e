"""Generalised linear models: Significance Regression on the working problem of IRLS."""
