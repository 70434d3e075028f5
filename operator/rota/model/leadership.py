"""The link between a term in the database and the Lease under which the term began."""

from typing import NamedTuple


class Acquisition(NamedTuple):
    """One acquisition of the Lease, identified by its `holderIdentity` and `acquireTime`."""

    holder: str
    time: str
