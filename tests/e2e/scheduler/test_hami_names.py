"""HAMi's resources under the names that its ConfigMap gives them."""

import pytest

from pyroclast.api.core import CONFIG_MAPS
from pyroclast.api.pod import PODS
from pyroclast.api.waits import Cause
from pyroclast.gpus.annotations import HAMI
from sandbox.nodes import builder
from tests.e2e.harness.builders import job, task
from tests.e2e.scheduler.looking import assigned, await_cause, event_about
from tests.scheduler.devices.hami import hami_map, renamed
from tests.scheduler.world import conf


@pytest.mark.parametrize("usual_place", [True, False], ids=["kube-system", "elsewhere"])
def test_pods_wait_until_the_names_are_known_and_then_get_gpus(cluster, usual_place):
    body = renamed(builder.node("gpu", cards=1, protocol="hami", simulated=False))
    node = builder.add_node(cluster.client, body)
    cluster.client.create(CONFIG_MAPS, hami_map(cluster.namespace))  # as any tenant could
    cluster.create(job("j", task(limits={"example.com/gpu": 1, "example.com/mem": 4000})))
    await_cause(cluster, "j", *Cause)
    cluster.eventually(lambda: event_about(cluster, node.metadata.uid, "UnknownDeviceResource"))

    if usual_place:
        made = cluster.client.create(CONFIG_MAPS, hami_map("kube-system"))
        cluster.defer(cluster.client.delete, CONFIG_MAPS, made)
    else:
        arguments = {"deviceshare.HAMiNamespace": cluster.namespace}
        cluster.use_scheduler_conf(conf({"name": "deviceshare", "arguments": arguments}))

    cluster.eventually(lambda: [each.spec.node_name for each in cluster.pods()], ["gpu"])
    assert assigned(cluster.get(PODS, "j-main-0"), HAMI.assigned) == [("GPU-gpu-0", 4000, 0)]
