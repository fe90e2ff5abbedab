"""Lists what a run compiled, and compiles that list ahead of time."""
