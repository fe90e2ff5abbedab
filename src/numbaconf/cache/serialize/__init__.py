"""Takes compiled code out of one process, and puts it into another."""
