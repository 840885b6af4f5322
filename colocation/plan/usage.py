"""What one sample holds."""

from typing import NamedTuple

from pyroclast.api.quantity import Amounts


class Usage(NamedTuple):
    """CPU is in millicores, and memory is the working set in bytes."""

    allocatable: Amounts
    total: Amounts
    online: Amounts
    """The total less offline pods. A pod with CPUs of its own counts by its request."""
    best_effort_cpu: int = 0
