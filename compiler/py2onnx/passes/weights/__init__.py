"""Work on weights that is done once, at compile time."""
