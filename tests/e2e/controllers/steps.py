"""Steps that the controllers' end-to-end tests share."""

from pyroclast.api.command import COMMANDS
from pyroclast.api.job import JOBS
from pyroclast.api.pod import PODS


def on(event, action, **fields):
    return {"event": event, "action": action} | fields


def start(cluster, body):
    """Submit a Job, and return it once all its pods run."""
    job = cluster.create(body)
    return all_running(cluster, job.metadata.name)


def all_running(cluster, name, **status):
    def settled():
        job = cluster.get(JOBS, name)
        assert (job.phase, job.status.running) == ("Running", job.spec.total_replicas)
        assert {field: getattr(job.status, field) for field in status} == status
        return job

    return cluster.eventually(settled)


def order(cluster, resource, target, action, *, namespace=None, **reference):
    """Send a Command, and wait until it is consumed."""
    metadata = {"generateName": "order-", "namespace": namespace or cluster.namespace}
    named = resource.owner_reference(target) | reference
    sent = cluster.create({"metadata": metadata, "action": action, "target": named}, COMMANDS)
    where = sent.metadata.namespace, sent.metadata.name
    cluster.eventually(lambda: cluster.client.get(COMMANDS, *where) is None)


def uids(cluster, job):
    return {pod.metadata.name: pod.metadata.uid for pod in cluster.pods(job)}


def remove_pod(cluster, name):
    cluster.client.delete(PODS, cluster.get(PODS, name), gracePeriodSeconds=0)


def await_reason(cluster, name, reason):
    """The message of a Job that waits for `reason`."""
    cluster.eventually(lambda: cluster.get(JOBS, name).status.state.reason, reason)
    return cluster.get(JOBS, name).status.state.message


def await_event(cluster, about, reason):
    found = cluster.eventually(lambda: [e for e in cluster.events(about) if e.reason == reason])
    return found[0]
