import pytest

from sandbox.errors import SandboxError
from sandbox.nodes.adding import Wanted, builder_options

PLAIN = Wanted("32", "128Gi", "", "", "volcano", ())


@pytest.mark.parametrize(
    ("gpus", "memory", "expected"),
    [
        ("H100:8", "", ("NVIDIA-H100", 8, 81920)),
        ("a10", "", ("NVIDIA-A10", 1, 24576)),
        ("NVIDIA-A100-SXM4-40GB:2", "", ("NVIDIA-A100-SXM4-40GB", 2, 40960)),
        ("Tesla T4:4", "", ("NVIDIA-Tesla T4", 4, 16384)),
        ("A100:2", "40Gi", ("NVIDIA-A100", 2, 40960)),
        ("X1:2", "12000", ("NVIDIA-X1", 2, 12000)),
    ],
)
def test_gpus_get_a_type_and_memory(gpus, memory, expected):
    options = builder_options(PLAIN._replace(gpus=gpus, gpu_memory=memory))
    assert (options["card_type"], options["cards"], options["card_memory"]) == expected


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"gpus": "H100=8"}, "--gpus: .* is not MODEL:COUNT"),
        ({"gpus": "H100:65"}, "from 1 to 64"),
        ({"gpus": "H1000:1"}, "--gpu-memory; did you mean H100"),
        ({"gpus": "H100", "gpu_memory": "80Ki"}, "--gpu-memory"),
        ({"gpu_memory": "80Gi"}, "needs --gpus"),
        ({"cpu": "many"}, "--cpu"),
        ({"labels": ["zone"]}, "--label"),
    ],
)
def test_bad_flags_are_named(given, message):
    with pytest.raises(SandboxError, match=message):
        builder_options(PLAIN._replace(**given))
