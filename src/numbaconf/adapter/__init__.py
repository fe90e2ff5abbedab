"""Every private name of Numba's that we use, and the events that we get from it."""
