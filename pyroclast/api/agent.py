"""The colocation agent's names: what it reads, and all that it may write."""

NAME = "volcano-agent"
CONFIG_MAP = "volcano-agent-configuration"
CONFIG_KEY = "colocation-config"
PORT = 3300
DEFAULT_FEATURES = "OverSubscription,Eviction,Resources"
SYS_FS = "/host/sys/fs"
"""Where the agent's pod has the node's `/sys/fs`."""
CPU_MANAGER_STATE = "/var/lib/kubelet/cpu_manager_state"

# Labels of a node.
OVERSUBSCRIPTION = "volcano.sh/oversubscription"
COLOCATION = "volcano.sh/colocation"

# What the agent writes on its Node.
BATCH_CPU = "kubernetes.io/batch-cpu"
"""A plain count of millicores."""
BATCH_MEMORY = "kubernetes.io/batch-memory"
EVICTING = "volcano.sh/offline-job-evicting"
"""The key of a `NoSchedule` taint."""
FEATURES = "pyroclast.io/colocation-features"
"""An annotation: each feature's state, as JSON."""
APPLIED_CONFIG = "pyroclast.io/colocation-applied-config"
"""An annotation: the node's last good configuration, as JSON."""

# Annotations of a pod.
QOS_LEVEL = "volcano.sh/qos-level"
ENABLE_BURST = "volcano.sh/enable-quota-burst"
BURST_TIME = "volcano.sh/quota-burst-time"
