"""Responses that are not continuous: generalised linear models by IRLS, and classes."""
