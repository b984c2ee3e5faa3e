"""Whitening, compression, the batched restriction path and folds, on plain arrays."""
