"""Where the cache listens to Numba, and where Numba asks it for code."""
