"""What is known about a compile before it runs: the cache key."""
