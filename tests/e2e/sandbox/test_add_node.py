from pyroclast.api.core import NODES
from tests.cli.invoke import invoke
from tests.e2e.harness import builders


def test_added_nodes_run_pods_under_each_device_plugin(cluster):
    def add(*flags):
        return invoke("pyroclast", "sandbox", "add-node", "--dir", cluster.sandbox.folder, *flags)

    assert add("--gpus", "H100:8").out == "Added node h100-0.\n"
    assert add("--gpus", "H100:2", "--device-plugin", "hami").out == "Added node h100-1.\n"
    assert add("plain", "--gpus", "A10:4", "--device-plugin", "nvidia", "--label", "a=b").code == 0
    assert add("plain").error == "there is a node plain already"
    assert "metadata.name" in add("Not_A_Name").error
    labels = cluster.get(NODES, "plain").metadata.labels
    assert (labels["nvidia.com/gpu.product"], labels["a"]) == ("NVIDIA-A10", "b")

    wanted = {
        "h100-0": builders.vgpu(81920),
        "h100-1": {"nvidia.com/gpu": 1, "nvidia.com/gpumem": 40960},
        "plain": {"nvidia.com/gpu": 4},
    }
    for name, limits in wanted.items():
        cluster.create(builders.pod(name, limits=limits))
    cluster.eventually(cluster.phases, dict.fromkeys(wanted, "Running"))
    assert [pod.spec.node_name for pod in cluster.pods()] == list(wanted)
