"""A HAMi whose resources have other names."""

from pyroclast.gpus.annotations import HAMI
from scheduler.devices.vgpu.settings import CONFIG_KEY, HAMI_LABELS

RENAMING = """
nvidia:
  resourceCountName: example.com/gpu
  resourceMemoryName: example.com/mem
  resourceMemoryPercentageName: example.com/percent
  resourceCoreName: example.com/cores
  knownMigGeometries: [{models: [A30], allowedGeometries: [[{name: 1g.6gb, memory: 6144}]]}]
cambricon:
  resourceCountName: cambricon.com/vmlu
"""


def hami_map(namespace="kube-system", name="hami-scheduler-device", text=RENAMING):
    metadata = {"namespace": namespace, "name": name, "labels": HAMI_LABELS}
    return {"metadata": metadata, "data": {CONFIG_KEY: text}}


def renamed(node):
    for section in ("capacity", "allocatable"):
        resources = node["status"][section] = dict(node["status"][section])
        resources["example.com/gpu"] = resources.pop(HAMI.number)
    return node
