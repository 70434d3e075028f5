"""The names of the leader's loops, by which a transaction wakes the loops that it has made work for."""

from enum import StrEnum, auto


class LoopName(StrEnum):
    """Loops that one transaction wakes run in this order, so a pod is launched before its status is written."""

    SYNC = auto()
    CHECK = auto()
    FIRE = auto()
    QUEUE = auto()
    DISPATCH = auto()
    LAUNCH = auto()
    TRACK = auto()
    PRESTART = auto()
    STOP = auto()
    COLLECT = auto()
    INSPECT = auto()
    COUNT = auto()
    ADVANCE = auto()
    VERIFY = auto()
    REACT = auto()
    JUDGE = auto()
    PUBLISH = auto()
    REPEAT = auto()
    TELL = auto()
    SWEEP = auto()
    EXPIRE = auto()
    TRIM = auto()
    MONITOR = auto()
    NOTIFY = auto()
