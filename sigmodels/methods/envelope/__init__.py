"""The maximum-likelihood predictor envelope (Cook, Helland and Su, 2013)."""
