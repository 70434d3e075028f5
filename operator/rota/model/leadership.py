"""What ties a term in the database to the Lease under which it began."""

from typing import NamedTuple


class Acquisition(NamedTuple):
    """One taking of the Lease: its `holderIdentity` and its `acquireTime`."""

    holder: str
    time: str
