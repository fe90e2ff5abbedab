"""Why the cache may not serve or store a function."""


class Uncacheable(Exception):
    """Something cannot be put in an entry. The message completes "it cannot be cached because"."""


class Unusable(Exception):
    """An entry is sound, but not for this process. The message says why."""


class Damaged(Exception):
    """An entry is not what was written."""


class StoreError(Exception):
    """A remote store cannot be used. The message says why, and holds no credentials."""


class UnknownRelease(Exception):
    """Numba is of a later minor release than any that the cache knows. The message names it."""
