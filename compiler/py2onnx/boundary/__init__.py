"""Between the program's arguments and result, and the graph's inputs and outputs."""
