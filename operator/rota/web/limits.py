"""The limits of one replica's HTTP server. Each resource has a total, and a smaller share for one owner."""

from rota.web.shares import Limit

# Reviews. The waits are shorter than the five seconds for which the SDK waits for an answer.

POD_TOKENS = Limit(
    name="pod_tokens",
    message="too many pods of this namespace wait for their tokens to be checked",
    total=4,
    per_owner=2,
    min_seconds=0.04,
    waiting_per_owner=100,
    wait_seconds=3,
)
"""The tokens that name one of Rota's pods correctly. The owner is the pod's namespace."""

KNOWN_TOKENS = Limit(
    name="known_tokens",
    message="too many of your tokens wait to be checked again",
    total=2,
    per_owner=1,
    min_seconds=0.05,
    waiting_per_owner=50,
    wait_seconds=3,
)
"""The readers' tokens that were valid at their last review, or that the cluster has signed. The owner is the tenant."""

UNKNOWN_TOKENS = Limit(
    name="unknown_tokens",
    message="too many unknown tokens have come from your address",
    total=2,
    per_owner=1,
    min_seconds=0.05,
    waiting_per_owner=30,
    wait_seconds=3,
)
"""All other tokens. The owner is the address that the request comes from."""

PROXIED_TOKENS = Limit(
    name="unknown_tokens",
    message=UNKNOWN_TOKENS.message,
    total=10_000,
    per_owner=1,
    waiting_per_owner=30,
    wait_seconds=3,
)
"""The step before UNKNOWN_TOKENS for a reader. The owner is the address together with the caller behind it."""

ACCESS_REVIEWS = Limit(
    name="access_reviews",
    message="too many of your requests wait for their permissions to be checked",
    total=4,
    per_owner=2,
    min_seconds=0.04,
    waiting_per_owner=50,
    wait_seconds=3,
)
"""The owner is the user's tenant."""

# Database connections. Each use has connections of its own, so none can keep another from the database.

REPORT_CONNECTIONS = Limit(
    name="report_connections",
    message="too many reports of this namespace wait for the database",
    total=2,
    per_owner=1,
    waiting_per_owner=16,
    wait_seconds=3,
)
READ_CONNECTIONS = Limit(
    name="read_connections",
    message="too many readers of this namespace wait for the database",
    total=3,
    per_owner=2,
    waiting_per_owner=50,
    wait_seconds=20,
)
# The last connection serves the pages that need no token.
CONNECTIONS = REPORT_CONNECTIONS.total + READ_CONNECTIONS.total + 1

# Memory. A request holds its place until the caller has sent the whole body, or taken the whole response.

REPORT_BODIES = Limit(
    name="report_bodies",
    message="too many pods of this namespace are sending reports",
    total=128,
    per_owner=16,
    waiting_per_owner=200,
    wait_seconds=3,
)
LARGE_REPORT_BODIES = Limit(
    name="large_report_bodies",
    message="too many pods of this namespace are sending large reports",
    total=8,
    per_owner=1,
    waiting_per_owner=50,
    wait_seconds=3,
)
LOG_READERS = Limit(
    name="log_readers",
    message="too many requests are reading the logs of this namespace",
    total=8,
    per_owner=2,
    waiting_per_owner=50,
    wait_seconds=20,
)
LOG_SEARCHES = Limit(
    name="log_searches",
    message="too many requests are searching the logs of this namespace",
    total=2,
    per_owner=1,
    waiting_per_owner=20,
    wait_seconds=20,
)
REPORTS = Limit(
    name="reports",
    message="too many requests are asking for the report on this namespace",
    total=2,
    per_owner=1,
    min_seconds=0.2,
    waiting_per_owner=50,
    wait_seconds=20,
)
LIVE_LOGS = Limit(
    name="live_logs",
    message="too many requests are following the logs of this namespace",
    total=128,
    per_owner=32,
    waiting_per_owner=16,
    wait_seconds=3,
)
LIVE_LOG_TURNS = Limit(
    name="live_log_turns",
    message="the live logs of this namespace grow too quickly",
    total=4,
    per_owner=1,
    waiting_per_owner=LIVE_LOGS.per_owner,
    wait_seconds=20,
)
"""A turn lasts for as long as its lines take at LIVE_LOG_BYTES_PER_SECOND."""
LIVE_LOG_BYTES_PER_SECOND = 4 * 2**20
READERS = Limit(
    name="readers",
    message="too many requests are reading this namespace",
    total=16,
    per_owner=4,
    waiting_per_owner=100,
    wait_seconds=20,
)
WAITING_GATES = Limit(
    name="waiting_gates",
    message="too many gates of this namespace wait here; the annotation will release this one",
    total=4000,
    per_owner=400,
    waiting_per_owner=1,
    wait_seconds=1,
)
WORKER_POLLS = Limit(
    name="worker_polls",
    message="too many workers of this namespace wait for orders",
    total=8000,
    per_owner=2000,
    waiting_per_owner=1,
    wait_seconds=1,
)
WORKER_UPDATES = Limit(
    name="worker_updates",
    message="too many workers of this namespace are sending results",
    total=256,
    per_owner=64,
    waiting_per_owner=2000,
    wait_seconds=10,
)
LARGE_WORKER_UPDATES = Limit(
    name="large_worker_updates",
    message="too many workers of this namespace are sending large logs",
    total=4,
    per_owner=2,
    waiting_per_owner=2000,
    wait_seconds=10,
)
SUBMISSIONS = Limit(
    name="submissions",
    message="too many requests are submitting runs in this namespace",
    total=64,
    per_owner=16,
    waiting_per_owner=1000,
    wait_seconds=10,
)
WAITING_CALLS = Limit(
    name="waiting_calls",
    message="too many requests wait for the runs of this namespace",
    total=4000,
    per_owner=1000,
    waiting_per_owner=1,
    wait_seconds=1,
)
LONG_WAITS = Limit(
    name="long_waits",
    message="too many requests wait for long lists of this namespace's runs",
    total=64,
    per_owner=16,
    waiting_per_owner=100,
    wait_seconds=10,
)
RUN_CHANGES = Limit(
    name="run_changes",
    message="too many requests are changing the runs of this namespace",
    total=4,
    per_owner=1,
    waiting_per_owner=100,
    wait_seconds=10,
)
RELAYED = Limit(
    name="relayed",
    message="too many requests for this namespace are being passed to the leader",
    total=4000,
    per_owner=1000,
    waiting_per_owner=1,
    wait_seconds=1,
)
SCRAPES = Limit(
    name="scrapes",
    message="too many requests from your address are reading the metrics",
    total=4,
    per_owner=1,
    waiting_per_owner=8,
    wait_seconds=8,
)

TRANSFER_SECONDS = 60
"""The time in which a caller must take a response."""
REPORT_BODY_SECONDS = 5
