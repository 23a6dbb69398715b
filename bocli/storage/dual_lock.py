"""A lock of both kinds, `flock` and `fcntl`, on one open file.

On some cluster file systems only `fcntl` locks hold across nodes, and on others only `flock`.

The `fcntl` lock is an open file description lock (see fcntl(2)). Like `flock`, it belongs to the open file and not to
the process: a child inherits it, and closing another descriptor of the file does not release it. Both locks thus have
one owner, so they do not block each other on NFS, which implements `flock` as an `fcntl` lock. Outside Linux the two
kinds are one lock, and `flock` is enough.

The supervisor loads this module without the package, so it imports only the standard library.
"""

import errno
import fcntl
import os
import struct
import sys

# From <linux/fcntl.h>. A Python that was built against an old C library has no names for them.
F_OFD_SETLK, F_OFD_SETLKW = 37, 38
UNSUPPORTED = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, errno.EINVAL)


def acquire(descriptor: int, *, shared: bool = False, wait: bool = True) -> bool:
    """Lock the file until it is closed. Returns False if another holds the lock and `wait` is false."""
    mode = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
    try:
        fcntl.flock(descriptor, mode if wait else mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    if sys.platform == "linux" and not _acquire_fcntl_lock(descriptor, shared, wait):
        fcntl.flock(descriptor, fcntl.LOCK_UN)
        return False
    return True


def _acquire_fcntl_lock(descriptor: int, shared: bool, wait: bool) -> bool:
    # struct flock: type, whence, start, length (0 is the whole file) and pid.
    request = struct.pack("hhqqi0q", fcntl.F_RDLCK if shared else fcntl.F_WRLCK, os.SEEK_SET, 0, 0, 0)
    try:
        fcntl.fcntl(descriptor, F_OFD_SETLKW if wait else F_OFD_SETLK, request)
    except (BlockingIOError, PermissionError):
        return False
    except OSError as error:
        if error.errno not in UNSUPPORTED:  # where this kind is missing, `flock` serves alone
            raise
    return True
