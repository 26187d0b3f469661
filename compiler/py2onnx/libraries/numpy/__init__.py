"""The meaning of NumPy's callables. `defining` says how one is declared, and `fallback` what becomes of the rest."""
