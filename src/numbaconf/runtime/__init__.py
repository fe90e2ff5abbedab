"""This process: one `Runtime`, with reloading, overriding, watching and freezing."""
