"""Reading and writing control groups, on directory trees of each version and driver."""

import json
from itertools import count

import pytest

from colocation.host.cgroups import GONE, Tree, relative_path
from colocation.host.meter import Meter
from colocation.options import AgentOptions, Driver, Feature
from colocation.plan.oversubscription import Estimate
from colocation.pods import ALL_PODS, BEST_EFFORT, Group
from tests.colocation.making import GI, LEVELS, V1, V2, Folders, container, plan, pod, usage

every_layout = pytest.mark.parametrize(
    ("files", "driver"),
    [(files, driver) for files in (V1, V2) for driver in Driver],
    ids=[f"{version} {driver}" for version in ("v1", "v2") for driver in Driver],
)


@pytest.mark.parametrize(
    ("qos_class", "driver", "root", "path"),
    [
        (
            "burstable",
            Driver.SYSTEMD,
            "",
            "kubepods.slice/kubepods-burstable.slice/kubepods-burstable-poda_b.slice",
        ),
        ("", Driver.SYSTEMD, "/k", "k.slice/k-kubepods.slice/k-kubepods-poda_b.slice"),
        ("besteffort", Driver.CGROUPFS, "/k/", "k/kubepods/besteffort/poda-b"),
        ("", Driver.CGROUPFS, "", "kubepods/poda-b"),
    ],
)
def test_a_pods_path(qos_class, driver, root, path):
    assert relative_path(Group(qos_class, "a-b"), driver, root) == path


@every_layout
def test_the_layout_is_found_and_the_plan_reaches_its_files(tmp_path, files, driver):
    folders, made = Folders(tmp_path, files, driver, "/k"), pod("a-b", container(batch_cpu=(5, 20)))
    folders.add_pod(made)
    tree = Tree(folders.root, "/k")

    failed = tree.write(plan(tree.files(), [made], Feature.RESOURCES).values)

    file, quota = ("cpu.max", "2000 100000") if files is V2 else ("cpu.cfs_quota_us", "2000")
    assert (failed, tree.v2, tree.driver) == ({}, files is V2, driver)
    assert folders.get(made.containers[0].group, file) == folders.get(made.group, file) == [quota]


def test_folders_that_an_earlier_driver_left_do_not_mislead(tmp_path):
    Folders(tmp_path, V2, Driver.CGROUPFS)
    Folders(tmp_path, V2, Driver.SYSTEMD).add_pod(pod("p"))

    assert Tree(tmp_path / "cgroup").driver is Driver.SYSTEMD
    with pytest.raises(OSError, match="check --kube-cgroup-root"):
        Tree(tmp_path / "cgroup", "/elsewhere")


def test_a_level_reaches_every_group_below_and_a_missing_group_stops_no_other(tmp_path):
    folders, made, late = Folders(tmp_path, V1 | LEVELS), pod("p", level="BE"), pod("late")
    pause = made.group._replace(container="pause")
    folders.add_pod(made)
    folders.add(pause)

    failed = Tree(folders.root).write(plan(V1 | LEVELS, [late, made], Feature.CPU_QOS).values)

    assert folders.get(pause, "cpu.qos_level") == ["-1"]
    assert {(group.pod, e.errno in GONE) for (group, _), e in failed.items()} == {("late", True)}
    assert not folders.path(late.group, "cpu.shares").parent.exists()


def use(folders, files, group, cpus, gibibytes=0):
    """Ten seconds of CPU use, and a working set under a gibibyte of idle page cache."""
    held = (gibibytes + 1) * GI
    if files is V2:
        counters = {"cpu.stat": f"usage_usec {cpus * 10**7}\nuser_usec 1", "memory.current": held}
        counters["memory.stat"] = f"anon 1\nactive_file 2\ninactive_file {GI}"
    else:
        counters = {"cpuacct.usage": cpus * 10**10, "memory.usage_in_bytes": held}
        counters["memory.stat"] = f"inactive_file 7\ntotal_inactive_file {GI}"
    for file, value in counters.items():
        folders.set(group, file, value)


def started_meter(folders, pods, state, **options):
    for each in pods:
        folders.add_pod(each)
    options = AgentOptions("node", cpu_manager_state=state, **options)
    meter = Meter(Tree(folders.root), options, count(0, 10).__next__)
    meter.sample(pods, usage().allocatable)
    return meter


@every_layout
def test_only_online_use_lowers_the_offer(tmp_path, files, driver):
    folders, offline = Folders(tmp_path, files, driver), pod("p", level="BE")
    meter, estimate = started_meter(folders, [offline], tmp_path / "absent"), Estimate(60)
    use(folders, files, ALL_PODS, 5, 7)
    for group in (BEST_EFFORT, offline.group):
        use(folders, files, group, 3, 2)

    found = meter.sample([offline], usage().allocatable)
    estimate.add(found)

    assert (found.total, found.best_effort_cpu) == ({"cpu": 5000, "memory": 7 * GI}, 3000)
    assert estimate.offer({"cpu", "memory"}) == {"cpu": 3600, "memory": 3 * GI}


@pytest.mark.parametrize(("policy", "online"), [("none", 2000), ("static", 5000)])
def test_a_pod_with_cpus_of_its_own_counts_by_its_request(tmp_path, policy, online):
    folders, pinned = Folders(tmp_path, V2), pod("p", container(cpu=(4, 4)), qos="Guaranteed")
    (tmp_path / "state").write_text(json.dumps({"policyName": policy, "checksum": 1}))
    meter = started_meter(folders, [pinned], tmp_path / "state")
    use(folders, V2, ALL_PODS, 2)
    use(folders, V2, pinned.group, 1)

    assert meter.sample([pinned], usage().allocatable).online["cpu"] == online


def test_the_systems_use_counts_when_asked(tmp_path):
    meter = started_meter(Folders(tmp_path, V2), [], tmp_path / "absent", include_system_usage=True)

    assert meter.sample([], usage().allocatable).online["memory"] > 2**20
