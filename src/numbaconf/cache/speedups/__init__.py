"""Leaves out the work of a compile that changes nothing about the code that runs."""
