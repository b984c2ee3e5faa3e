"""From a formula and data to labelled blocks, and the state that encodes new data."""
