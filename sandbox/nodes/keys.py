"""The labels and annotations that steer simulated nodes. See docs/getting-started/sandbox.md."""

_PREFIX = "sandbox.pyroclast.io"

# On nodes.
SIMULATED = f"{_PREFIX}/simulated"
PAUSED = f"{_PREFIX}/paused"
REFUSE = f"{_PREFIX}/refuse"
DRA_GPUS = f"{_PREFIX}/dra-gpus"

# On pods.
RUN_FOR = f"{_PREFIX}/run-for"
EXIT_CODE = f"{_PREFIX}/exit-code"
EXIT_NOW = f"{_PREFIX}/exit-now"
START_AFTER = f"{_PREFIX}/start-after"
TERMINATE_FOR = f"{_PREFIX}/terminate-for"
DEVICES = f"{_PREFIX}/devices"

# HAMi's device plugin.
HAMI_REGISTER = "hami.io/node-nvidia-register"
HAMI_NUMBER = "nvidia.com/gpu"

NOT_READY_TAINT = "node.kubernetes.io/not-ready"
