"""Running the user's Python itself, which is the oracle for a graph."""
