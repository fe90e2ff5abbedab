"""Checks that need a whole machine to be examined, as `doctor` does."""
