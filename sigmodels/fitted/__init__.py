"""What the fit functions return, and reading it back."""
