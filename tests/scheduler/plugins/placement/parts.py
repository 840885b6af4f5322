"""Pieces of pod specs, and of storage, for the placement tests."""

from pyroclast.api import storage
from tests.scheduler.world import World

HOST = "kubernetes.io/hostname"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
DRIVER = "disks.example.com"


def zoned(*zones, configuration=None, **options):
    """A node in each zone given, named for the zone and its position: a0, a1, b2."""
    world = World(configuration)
    for index, zone in enumerate(zones):
        world.node(f"{zone}{index}", labels={"zone": zone}, **options)
    return world


def resident(world, name, node, **options):
    return world.pod(name, nodeName=node, schedulerName="another", **options)


def nodes_of(world, group):
    return sorted(world.run().bound(group).values())


def told(world, group):
    return world.run(2).wait(group).message()


def term(app, key=HOST, **more):
    return {"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": key, **more}


def near(app, key=HOST, **more):
    return {"podAffinity": {REQUIRED: [term(app, key, **more)]}}


def apart_from(app, key=HOST, **more):
    return {"podAntiAffinity": {REQUIRED: [term(app, key, **more)]}}


def spread(app, key="zone", when="DoNotSchedule", **more):
    return [{**term(app, key, **more), "maxSkew": 1, "whenUnsatisfiable": when}]


def label_in(key, *values):
    return {"matchExpressions": [{"key": key, "operator": "In", "values": list(values)}]}


def mounts(*claims):
    return [{"name": each, "persistentVolumeClaim": {"claimName": each}} for each in claims]


def storage_class(world, name="local", provisioner=storage.NO_PROVISIONER, **fields):
    body = {"provisioner": provisioner, "volumeBindingMode": "WaitForFirstConsumer", **fields}
    return world.put(storage.STORAGE_CLASSES, {"metadata": {"name": name}, **body})


def volume(world, name, node=None, *, size="10Gi", **spec):
    if node:
        spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": [label_in(HOST, node)]}}
    spec |= {"capacity": {"storage": size}, "accessModes": ["ReadWriteOnce"]}
    spec |= {"storageClassName": "local", "csi": {"driver": DRIVER, "volumeHandle": name}}
    body = {"metadata": {"name": name}, "spec": spec, "status": {"phase": "Available"}}
    return world.put(storage.VOLUMES, body)


def claim(world, name, kind="local", *, bound_to="", mode="ReadWriteOnce", annotations=None):
    spec = {"storageClassName": kind, "accessModes": [mode], "volumeName": bound_to}
    spec["resources"] = {"requests": {"storage": "1Gi"}}
    annotations = {storage.BIND_COMPLETED: "yes"} if bound_to else annotations
    body = {"metadata": {"name": name, "annotations": annotations}, "spec": spec}
    return world.put(storage.VOLUME_CLAIMS, body)


def csi_node(world, node, **driver):
    spec = {"drivers": [{"name": DRIVER, **driver}]}
    return world.put(storage.CSI_NODES, {"metadata": {"name": node}, "spec": spec})
