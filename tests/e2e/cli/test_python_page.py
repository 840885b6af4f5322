"""Runs the examples of docs/researchers/python.md, and compares their output with the comments."""

import re
from pathlib import Path

from pyroclast.api.core import NODES
from pyroclast.api.job import JOBS

PAGE = Path(__file__).parents[3] / "docs/researchers/python.md"


def test_the_examples(cluster, kubeconfig, kubelet, background, capsys):
    gpus = {"nvidia.com/gpu": "1"}
    status = {"status": {"allocatable": gpus, "capacity": gpus}}
    cluster.client.patch(NODES, cluster.get(NODES, "node-0"), status, sub="status")
    kubelet.logs["train-main-0"] = b"loss 0.1\n"
    kubelet.later["train-main-0"].put(None)

    def play_the_containers():
        for job, code in {"train": 0, "prepare": 3, "sweep-0": 0, "sweep-1": 0}.items():
            finish(job, code)
        finish("sweep-3", 0)
        failed = finish("sweep-2", 1)
        cluster.eventually(lambda: [p for p in cluster.pods("sweep-2") if p.metadata.uid != failed])
        finish("sweep-2", 0)

    def finish(job, code):
        cluster.await_phase(JOBS, job, "Running")
        (pod,) = cluster.pods(job)
        cluster.finish(pod, code)
        return pod.metadata.uid

    playing = background(play_the_containers)
    code = "".join(re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL))
    exec(code, {})
    playing.result()
    shown = re.findall(r"print\(.*  # (.*)", code)
    assert capsys.readouterr().out.splitlines() == ["loss 0.1", *shown]
