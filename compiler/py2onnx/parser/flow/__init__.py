"""Run-time branches and loops, and the one join where their paths meet."""
