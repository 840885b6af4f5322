"""KubeRay's order of calls. It makes the PodGroup and then the pods, and never reads a status.

These are version 1.8's, which makes every replica a subgroup. `tests/operators` runs the real one.
"""

import pytest

from pyroclast.api.pod import PODS
from pyroclast.api.waits import Cause
from tests.e2e.clients.operator import Workload

PENDING = {"phase": "Pending"}
GROUP, REPLICA = "ray.io/group", "ray.io/worker-group-replica-index"
ZEROED = {"minMember": None, "minResources": {}, "subGroupPolicy": None}


class Ray(Workload):
    hosts = 1

    def create_pods(self, *suffixes, **options):
        for suffix in suffixes:
            role = suffix.rstrip("0123456789")
            replica = str(int(suffix.removeprefix(role) or 0) // self.hosts)
            super().create_pods(suffix, labels={GROUP: role, REPLICA: replica}, **options)


@pytest.fixture
def limited(cluster):
    """Room for plenty, and a queue of four CPUs."""
    cluster.add_node()
    cluster.add_queue("ray", capability={"cpu": "4"})
    return cluster


def members(workers):
    return ["headgroup", *(f"workers{index}" for index in range(workers))]


def subgroups(replicas, hosts=1):
    def policy(name, key, size, minimum):
        chosen = {"labelSelector": {"matchLabels": {GROUP: name}}, "matchLabelKeys": [key]}
        return {"name": name, "subGroupSize": size, "minSubGroups": minimum, **chosen}

    return [policy("headgroup", GROUP, 1, 1), policy("workers", REPLICA, hosts, replicas)]


def sized(workers, submitter=0):
    cpu = {"cpu": str(1 + workers + submitter)}
    return {"minMember": 1 + workers, "minResources": cpu, "subGroupPolicy": subgroups(workers)}


def ray(cluster, name, workers, *, submitter=0, queue="ray", **options):
    """A RayCluster, or with the CPU of a submitter a RayJob."""
    made = Ray(cluster, f"ray-{name}-pg")
    made.create_group(1 + workers, queue=queue, status=PENDING, **sized(workers, submitter))
    made.create_pods(*members(workers), **options)
    return made


def test_a_cluster_starts_whole_or_not_at_all_though_its_workers_wait_for_the_head(cluster):
    cluster.add_node(cpu=2)
    big = ray(cluster, "big", 2, queue="default", start_after="1h")
    big.await_refusal(Cause.NEVER_FITS)

    cluster.add_node("node-1", cpu=2)

    big.await_phase("Running")
    assert len(big.bound()) == 3


def test_a_second_cluster_waits_for_its_queue_and_starts_when_the_first_goes(limited):
    first = ray(limited, "first", 2)
    first.await_running(3)
    second = ray(limited, "second", 2)
    second.await_refusal(Cause.QUEUE_LIMIT)

    first.delete()

    second.await_running(3)


def test_a_resized_cluster_keeps_its_pods_and_gives_back_what_it_sheds(limited):
    resized = ray(limited, "resized", 1)
    before = resized.await_running(2)

    resized.update_group(**sized(3))
    resized.create_pods("workers1", "workers2")
    assert before < resized.await_running(4)
    resized.await_phase("Running")
    other = ray(limited, "other", 1)
    other.await_refusal(Cause.QUEUE_LIMIT)

    resized.update_group(**sized(1))
    resized.delete_pods("workers1", "workers2")
    other.await_running(2)
    assert resized.await_running(2) == before


def test_the_autoscalers_workers_bind_singly_up_to_the_queues_limit(limited):
    scaled = ray(limited, "scaled", 0)
    scaled.await_running(1)

    scaled.create_pods(*members(4)[1:])
    scaled.await_running(4)
    (left,) = (pod for pod in scaled.pods() if not pod.spec.node_name)

    scaled.delete_pods(scaled.bound()[-1].rpartition("-")[2])
    limited.await_phase(PODS, left, "Running")


def test_a_replica_of_several_hosts_starts_with_all_of_them_or_waits(limited):
    scaled = ray(limited, "scaled", 0)
    scaled.hosts = 2
    scaled.update_group(subGroupPolicy=subgroups(0, hosts=2))
    scaled.await_running(1)

    scaled.create_pods(*members(4)[1:])

    last = scaled.pods()[-1]
    limited.eventually(
        lambda: [each.reason for each in limited.get(PODS, last.metadata.name).status.conditions],
        [Cause.QUEUE_LIMIT],
    )
    scaled.await_running(3)
    assert scaled.bound() == [scaled.name(suffix) for suffix in members(2)]


def test_a_ray_job_keeps_room_for_its_submitter_and_gives_all_back_when_it_ends(limited):
    job = ray(limited, "job", 2, submitter=1)
    job.await_running(3)
    small = ray(limited, "small", 0)
    small.await_refusal(Cause.QUEUE_LIMIT)

    job.create_batch_job("submitter")
    job.await_running(4)
    limited.finish(next(name for name in job.bound() if "submitter" in name))
    job.update_group(minResources={"cpu": "3"})  # from the cluster, which outlives the job a while
    small.await_running(1)

    job.delete_pods(*members(2))
    job.update_group(**ZEROED)
    ray(limited, "next", 2).await_running(3)


def test_a_suspended_ray_job_gives_way_and_resumes_in_the_same_group(limited):
    job = ray(limited, "job", 2, submitter=0.5)
    job.await_running(3)
    other = ray(limited, "other", 2)
    other.await_refusal(Cause.QUEUE_LIMIT)

    job.delete_pods(*members(2))
    job.update_group(**ZEROED)
    other.await_running(3)

    job.update_group(**sized(2, submitter=0.5))
    job.create_pods(*members(2))
    job.await_refusal(Cause.QUEUE_LIMIT)
    other.delete()
    job.await_running(3)
    job.await_phase("Running")


def test_a_suspended_cluster_holds_no_quota_though_its_group_is_untouched(limited):
    """As versions before 1.8 leave it."""
    suspended = ray(limited, "suspended", 2)
    suspended.await_running(3)

    suspended.delete_pods(*members(2))
    other = ray(limited, "other", 2)
    other.await_running(3)

    suspended.create_pods(*members(2))
    suspended.await_refusal(Cause.QUEUE_LIMIT)
    other.delete()
    suspended.await_running(3)
