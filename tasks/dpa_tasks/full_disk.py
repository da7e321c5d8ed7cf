"""A write that failed for want of space, in the operator's words."""

import errno
import os
import tempfile

from dpa_core.errors import DpaError

# Polars, Arrow, SQLAlchemy and MLflow each wrap the failure in a type of their own, and keep only its words.
_FULL = (*map(os.strerror, (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)), "database or disk is full")
_SQLITE_WRITE = "disk I/O error"  # also what SQLite says when it has no room for its log


def full_disk(error: BaseException | None) -> DpaError | None:
    """The refusal to show, if this error or one of its causes is a full disk."""
    while error is not None:
        for words in (*_FULL, _SQLITE_WRITE):
            if words in str(error):
                state = "is full" if words in _FULL else "is full or failing"
                scratch = tempfile.tempdir or "TMPDIR"  # looking it up would write a file
                return DpaError(
                    f"A disk {state} ({words}). Nothing stored is lost. Free space in the workspace, in "
                    f"{scratch} or where the output goes, and run the command again."
                )
        error = error.__cause__ or error.__context__
    return None
