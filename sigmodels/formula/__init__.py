"""From a formula's text to a design, which turns any table into numbers."""
