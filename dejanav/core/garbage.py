"""The pace of Python's garbage collector, whose full passes walk all the loaded libraries."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

#: New objects between collections: seven times the default, so that large arrays do not pile up.
THRESHOLD = 5000


@contextmanager
def seldom_collected() -> Iterator[None]:
    """At the default pace, collections take 7% of a run, and single steps over 100 ms."""
    before = gc.get_threshold()
    gc.set_threshold(THRESHOLD)
    try:
        yield
    finally:
        gc.set_threshold(*before)
