"""Watching a real run, and tuning its threads."""
