"""What a user of a buffer means to do with it."""

import enum


class Intent(enum.Enum):
    READ = "read"  # leaves both copies valid
    WRITE = "write"  # invalidates the other side
    OVERWRITE = "overwrite"  # replaces every byte, so nothing is copied first


READ, WRITE, OVERWRITE = Intent
