"""Set the garbage collector up for a process of our own, whose start and exit someone waits for."""

import atexit
import gc


def collect_rarely() -> None:
    """Call this before the imports, which take most of a start and make little garbage."""
    gc.set_threshold(50_000)
    atexit.register(_skip_exit_collection)


def _skip_exit_collection() -> None:
    """Collect garbage once, which closes SQLite, then skip Python's own passes at exit."""
    gc.collect()
    gc.freeze()
