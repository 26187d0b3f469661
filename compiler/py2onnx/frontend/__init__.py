"""From a callable and its example arguments to the IR: the driver, and the graph's inputs and outputs."""
