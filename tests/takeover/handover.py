"""What must hold when one system hands a busy cluster to the other."""

import json
import re
from collections import Counter

from pyroclast.api.job import JOBS
from pyroclast.api.jobflow import JOB_FLOWS
from pyroclast.api.names import SYSTEM_NAMESPACE
from pyroclast.api.pod import PODS
from scheduler.engine.binding.binder import ATTEMPT
from tests.e2e.harness.cluster import Cluster
from tests.takeover.workload import PHASES, Workload

KINDS = (
    "vcjob,podgroups,queues,cronjobs.batch.volcano.sh,jobflows,jobtemplates,hypernodes,"
    "pods,services,configmaps,secrets,networkpolicies,persistentvolumeclaims"
)
MAY_CHANGE = (".metadata.resourceVersion", ".metadata.generation")
DERIVED = {
    "take_over": (
        r"PodGroup/mixed-\S+ \.spec\.min",  # we leave finished pods out of the minimum
        r"JobTemplate/quick \.status\.jobDependsOnList",  # and deleted Jobs out of this list
        r"Secret/mpi-ssh \.data\.config$",  # and also list each host by its whole name
    ),
    "switch_back": (
        r"PodGroup/mixed-\S+ \.spec\.min",
        r"PodGroup/\S+ \.spec\.minResources.*vgpu",  # Volcano does not count limits
        r"Job/finished \.status\.(succeeded|taskStatusCount)",  # and forgets these counts
        r"Queue/\S+ \.status\.use\.",  # nor has it this part of a queue's status
        r"Job/\S+ \.status\.runningDuration",  # and drops this while a Job runs
        r"Secret/mpi-ssh \.data\.config$",
    ),
}
"""Fields that the system in charge works out afresh."""
CARD_MEMORY = 16384


def leaves(value, path=""):
    if isinstance(value, dict):
        for key, part in value.items():
            yield from leaves(part, f"{path}.{key}")
    elif isinstance(value, list) and not path.endswith("status.conditions"):
        for index, part in enumerate(value):
            yield from leaves(part, f"{path}[{index}]")
    else:
        yield path, value


def stored(cluster):
    """Every field of every object, by the object's name and the field's path."""
    items = json.loads(cluster.kubectl("get", KINDS, "-o", "json").stdout)["items"]
    return {f"{each['kind']}/{each['metadata']['name']}": dict(leaves(each)) for each in items}


def losses(before, after, derived):
    """Fields that went or changed. A status may change, and a zero in it is the same as nothing."""
    for name, fields in before.items():
        now = after.get(name, {})
        for path, value in fields.items():
            if path.startswith(".status.") and not name.startswith("Pod/"):
                lost = path not in now and value not in (0, "0", "")
            elif name.startswith("Pod/") and ".spec.nodeName" not in fields:
                lost = path not in now and not path.startswith(".status.")
            else:
                lost = now.get(path) != value and path not in MAY_CHANGE
            if lost and not re.match("|".join(derived), f"{name} {path}"):
                yield f"{name} {path}: {value!r} became {now.get(path)!r}"


def running(client):
    users = f"status.phase=Running,metadata.namespace!={SYSTEM_NAMESPACE}"
    pods = client.list(PODS, fieldSelector=users)
    return {
        pod.key: (pod.metadata.uid, pod.spec.node_name, pod.metadata.annotations) for pod in pods
    }


def check_cards(cluster):
    """No card is overfull, going by what the device plugin really gave.

    Volcano binds a gang's pods at once, which may swap their cards. Pyroclast never does.
    """
    given = Counter()
    for pod in cluster.pods():
        if pod.status.phase == "Running":
            for each in cluster.devices(pod).get("main", ()):
                if ATTEMPT in pod.metadata.annotations:
                    assert each["card"] in pod.metadata.annotations["volcano.sh/vgpu-ids-new"]
                given[each["card"]] += each["memory"]
    assert len(given) == 2
    assert max(given.values()) <= CARD_MEMORY


def check_work_carries_on(stage, switch):
    """`switch` names the method of the stage that changes systems."""
    cluster = Cluster(stage.sandbox)
    work = Workload(cluster)
    work.start()
    pods, objects = running(cluster.client), stored(cluster)
    retries = {job.key: job.status.retry_count for job in cluster.client.list(JOBS)}

    getattr(stage, switch)()
    work.prove_that_work_is_served()

    assert running(cluster.client) == pods
    lost = "\n".join(losses(objects, stored(cluster), DERIVED[switch]))
    assert not lost, lost
    assert cluster.phases(JOBS) == PHASES | {"newcomer": "Completed"}
    assert (
        retries.items() <= {j.key: j.status.retry_count for j in cluster.client.list(JOBS)}.items()
    )
    check_cards(cluster)

    for name in ("cards-main-0", "cards-main-1", "hog-main-0", "flow-first-main-0", "mixed-main-0"):
        cluster.finish(name)
    work.command("resume", "suspended")
    for name in ("needs-cards", "needs-quota", "suspended"):
        cluster.await_phase(JOBS, name, "Running")
    for name in ("cards", "hog", "mixed"):
        cluster.await_phase(JOBS, name, "Completed")
    cluster.eventually(lambda: cluster.get(JOB_FLOWS, "flow").status.state.phase, "Succeed")
    check_cards(cluster)

    def claims(pod):
        volumes = cluster.raw(PODS, pod)["spec"]["volumes"]
        return [
            each["persistentVolumeClaim"] for each in volumes if "persistentVolumeClaim" in each
        ]

    mounted = claims("mpi-worker-0")
    work.restart("mpi")
    assert claims("mpi-worker-0") == mounted != []
    cluster.kubectl("scale", "deployment/server", "--replicas=3")
    cluster.kubectl("rollout", "status", "deployment/server", "--timeout=60s")
    check_cards(cluster)
    assert cluster.logs.faults() == []
