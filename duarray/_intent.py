"""Which copies of a buffer are current, and what its user means to do with it."""

import enum


class SyncState(enum.Enum):
    """Which copies of an array's memory hold its current contents."""

    UNINITIALIZED = "uninitialized"
    HOST = "host"
    DEVICE = "device"
    SYNCED = "synced"


class Intent(enum.Enum):
    READ = "read"  # leaves both copies valid
    WRITE = "write"  # invalidates the other side
    OVERWRITE = "overwrite"  # replaces every byte, so nothing is copied first


SyncState.__module__ = "duarray"
UNINITIALIZED, HOST, DEVICE, SYNCED = SyncState
READ, WRITE, OVERWRITE = Intent
