"""`np.random`: its global functions, `RandomState` and `Generator`."""
