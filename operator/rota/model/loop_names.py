"""The leader's loops, by name, so that one can hint to another that there is work."""

from enum import StrEnum, auto


class LoopName(StrEnum):
    """Those that one transaction wakes get the database in this order: a launch before its status."""

    SYNC = auto()
    CHECK = auto()
    FIRE = auto()
    QUEUE = auto()
    DISPATCH = auto()
    LAUNCH = auto()
    TRACK = auto()
    STOP = auto()
    COLLECT = auto()
    ADVANCE = auto()
    VERIFY = auto()
    PUBLISH = auto()
    SWEEP = auto()
    EXPIRE = auto()
    NOTIFY = auto()
