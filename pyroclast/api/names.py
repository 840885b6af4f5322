"""Well-known labels, annotations, resources and object names."""

SCHEDULER_NAME = "volcano"
SYSTEM_NAMESPACE = "volcano-system"
ROOT_QUEUE = "root"
DEFAULT_QUEUE = "default"

# How a pod joins a PodGroup, and what a workload says of the group made for it.
GROUP_NAME = "scheduling.k8s.io/group-name"
GROUP_QUEUE = "scheduling.volcano.sh/queue-name"
GROUP_MIN_MEMBER = "scheduling.volcano.sh/group-min-member"
TOPOLOGY_MODE = "volcano.sh/network-topology-mode"
TOPOLOGY_HIGHEST_TIER = "volcano.sh/network-topology-highest-tier"

# On the pods of a Job.
JOB_NAME = "volcano.sh/job-name"
JOB_NAMESPACE = "volcano.sh/job-namespace"
JOB_VERSION = "volcano.sh/job-version"
JOB_RETRY_COUNT = "volcano.sh/job-retry-count"
QUEUE_NAME = "volcano.sh/queue-name"
TASK_SPEC = "volcano.sh/task-spec"
TASK_INDEX = "volcano.sh/task-index"
TASK_PRIORITY = "volcano.sh/task-priority"
PARTITION_ID = "volcano.sh/partition-id"
PREEMPTABLE = "volcano.sh/preemptable"
REVOCABLE_ZONE = "volcano.sh/revocable-zone"
COOLDOWN_TIME = "volcano.sh/cooldown-time"

# Users to scheduler, on a pod, a PodGroup or a Job.
MOVABLE = "pyroclast.io/movable"
"""`true` lets the scheduler move batch work, which starts again. `false` keeps any pod in place."""

# On a JobFlow's Jobs.
FLOW_OUTCOME = "pyroclast.io/flow-outcome"
"""A finalizer. An annotation of this name came with it, as the typed metadata has no finalizers."""

# Users to the simulator.
SUBMIT_AFTER = "pyroclast.io/submit-after"
"""On any object in a file: how long after the start it is applied."""

# Users to controllers, on a Job.
START_ERROR_TIMEOUT = "pyroclast.io/start-error-timeout"
"""How long kubelet may keep failing to start one of its pods before the Job fails."""

# Controllers to scheduler, on a PodGroup.
GANG_ATTEMPT = "pyroclast.io/gang-attempt"
RUNNING_ESTIMATE = "pyroclast.io/running-estimate"
"""How long the group runs once started, as a duration."""
TEMPLATE_HASH = "pyroclast.io/template-hash"
"""Equal for groups whose pods ask for the same things."""
GROUP_SCHEDULER = "pyroclast.io/scheduler-name"
"""The `schedulerName` that its pods will have, unless that is the default."""
ELASTIC = "pyroclast.io/elastic"
"""`false` if evicting any of its pods ends or restarts others, so that none is an extra pod."""

# Scheduler to controllers, on a pod.
RELEASED = "pyroclast.io/released"
"""Why the scheduler gave up a Job's pod. The Job controller replaces it and raises no event."""

DEVICE_CLASS = "deviceclass/"
"""In a Queue's limits, the name of a DeviceClass follows this."""

# volcano-vgpu-device-plugin.
GPU_SHARE_MEMORY = "volcano.sh/gpu-memory"
GPU_SHARE_NUMBER = "volcano.sh/gpu-number"
VGPU_NUMBER = "volcano.sh/vgpu-number"
VGPU_MEMORY = "volcano.sh/vgpu-memory"
VGPU_MEMORY_PERCENTAGE = "volcano.sh/vgpu-memory-percentage"
VGPU_CORES = "volcano.sh/vgpu-cores"
VGPU_REGISTER = "volcano.sh/node-vgpu-register"
VGPU_ASSIGNED = "volcano.sh/vgpu-ids-new"
