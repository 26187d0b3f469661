"""A module for each command, whose `run(options)` returns the exit status. Each is imported only when it is used."""
