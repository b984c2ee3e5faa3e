"""A method's fits by number of directions, the choice among them, and the model chosen."""
