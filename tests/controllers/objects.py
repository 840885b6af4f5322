"""Builders for the controllers' tests. Each states only what matters to it."""

from pyroclast.api.command import Command
from pyroclast.api.job import Job
from pyroclast.api.meta import parse, rfc3339
from pyroclast.api.pod import Pod
from pyroclast.api.podgroup import PodGroup

START = 1_800_000_000.0


def task(name="worker", replicas=2, *, cpu="1", pod=None, **fields):
    container = {"name": name, "image": "app", "resources": {"requests": {"cpu": cpu}}}
    spec = {"restartPolicy": "Never", "containers": [container]} | (pod or {})
    return {"name": name, "replicas": replicas, "template": {"spec": spec}} | fields


def on(event, action, **fields):
    return {"event": event, "action": action} | fields


def job(*tasks, metadata=None, status=None, **spec):
    identity = {"name": "train", "namespace": "ml", "uid": "j1"}
    body = {
        "metadata": identity | {"creationTimestamp": rfc3339(START)} | (metadata or {}),
        "spec": {"tasks": list(tasks) or [task()]} | spec,
        "status": status,
    }
    return parse(body, Job)


def pod(phase="Pending", *, node="", metadata=None, spec=None, **status):
    body = {
        "metadata": {"name": "p", "namespace": "ml", "uid": "p1"} | (metadata or {}),
        "spec": {"nodeName": node} | (spec or {}),
        "status": {"phase": phase} | status,
    }
    return parse(body, Pod)


def group(phase="Pending", min_member=2, **verdicts):
    conditions = [{"type": kind, "status": str(value)} for kind, value in verdicts.items()]
    body = {"spec": {"minMember": min_member}, "status": {"phase": phase, "conditions": conditions}}
    return parse(body, PodGroup)


def command(action, *, uid="c1", namespace="ml", **target):
    named = {"apiVersion": "batch.volcano.sh/v1alpha1", "kind": "Job", "name": "train", "uid": "j1"}
    metadata = {"name": uid, "namespace": namespace, "uid": uid}
    return parse({"metadata": metadata, "action": action, "target": named | target}, Command)
