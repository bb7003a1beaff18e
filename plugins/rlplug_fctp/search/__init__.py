"""The local search, in numba."""
