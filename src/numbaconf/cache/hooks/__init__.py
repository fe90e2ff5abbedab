"""Where the cache listens to Numba, and where it answers."""
