"""Tests, selection, degrees of freedom, covariances, intervals and regions, on plain arrays."""
