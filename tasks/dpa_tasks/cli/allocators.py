"""Memory settings for the commands that work through many events and then exit."""

import atexit
import gc
import os


def spare_the_allocators() -> None:
    """Must precede the heavy imports."""
    # The libraries make many lasting objects, which Python would search for cycles
    # over and over, and once more as it exits.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    # Polars would give each chunk's memory back to the system, just before the next chunk needs it.
    os.environ.setdefault("_RJEM_MALLOC_CONF", "dirty_decay_ms:5000,oversize_threshold:0,narenas:1")
    # So would NumPy. But glibc keeps blocks as large as the largest that it has taken back, up to 32 MiB.
    bytes(30 << 20)
