"""Entries on disk: their files, their compile locks, and their clean-up."""
