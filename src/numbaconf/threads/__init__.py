"""Keeps thread pools and worker processes within the budget."""
