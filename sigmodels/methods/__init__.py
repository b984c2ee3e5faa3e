"""One file for each rule that picks the next direction, on plain arrays."""
