"""The numba engine."""
