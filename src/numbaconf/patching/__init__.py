"""What numbaconf patches in other packages, and the events that it learns of in that way."""
