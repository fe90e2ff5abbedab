"""Watches a real run for `config trace`, and times it under other settings for `config tune`."""
