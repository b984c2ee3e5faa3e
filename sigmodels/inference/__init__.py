"""The statistics that a model draws on: error models, ridge, covariances and linear tests."""
