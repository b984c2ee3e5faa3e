"""Folds, and the fitting of all of them together."""
