"""Stated limits, set well above real use. The webhook refuses what exceeds one.

An object can be stored while the webhook is off, so readers that would do work in proportion to
one of these numbers check it too.
"""

MAX_REQUEST_BYTES = 7 * 2**20
"""An admission review: an object twice over at the API server's own limit of 3 MiB."""
MAX_NESTING = 64
"""Levels of objects and lists in an object. A pod template with affinity terms has about 16."""
MAX_TASKS = 256
MAX_REPLICAS = 100_000
"""Pods of one Job. Kubernetes is built for 150,000 in a cluster."""
MAX_FLOW_STEPS = 500
"""Steps of one JobFlow, whose status must hold the history of them all."""
DEFAULT_QUEUE_DEPTH = 5
"""Levels of queues under `root`, unless `--max-queue-depth` says otherwise."""
MAX_QUEUE_DEPTH = 64
MAX_HYPERNODE_MEMBERS = 10_000
MAX_HYPERNODE_PATTERNS = 100
"""`regexMatch` members of one HyperNode: each is tried on every node."""
MAX_PATTERN_LENGTH = 1024
MAX_PATTERN_BYTES = 256 * 2**10
"""Memory for one compiled pattern."""
MAX_TRIALS = 100_000
"""Trials of one array. Its status holds a few bits for each."""
MAX_ARRAY_INDEX = 999_999_999
MAX_ARRAY_LENGTH = 32_768
"""Characters in the list of an array's indexes."""
