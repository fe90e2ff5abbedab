"""The formats, other than the configuration file's own, that can set a variable."""
