"""GPU models as people name them, such as `H100`, and the longer types that nodes report."""

import re
from functools import lru_cache

PRODUCT_LABEL = "nvidia.com/gpu.product"
"""The type of a node's GPUs, where NVIDIA's own device plugin serves them."""

_WORD = re.compile(r"[A-Z0-9]+")
_VENDOR = re.compile(r"^(NVIDIA[- ]+)+", re.IGNORECASE)


@lru_cache(maxsize=4096)
def is_model(gpu_type: str, model: str) -> bool:
    """Whether the type has every word of the model, in any case. So an A100 is not an `A10`."""
    wanted = words(model)
    return bool(wanted) and wanted <= words(gpu_type)


def words(name: str) -> frozenset[str]:
    """Without the vendor, which only some device plugins report."""
    return frozenset(_WORD.findall(name.upper())) - {"NVIDIA"}


def short_name(gpu_type: str) -> str:
    """The type without its vendor, as `A100-SXM4-80GB`."""
    return _VENDOR.sub("", gpu_type).strip()
