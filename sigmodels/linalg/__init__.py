"""Rows, their compression and whitening, and least squares. Only arrays; no labels."""
