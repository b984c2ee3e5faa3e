"""Labelled views of a fit: tables, summaries, diagnostics, plots and storage."""
