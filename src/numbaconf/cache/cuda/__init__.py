"""The cache for numba-cuda's kernels and device functions."""
