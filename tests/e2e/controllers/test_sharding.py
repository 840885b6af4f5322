"""One test, since each restart of the controllers takes seconds."""

import yaml

from pyroclast.api.core import CONFIG_MAPS
from pyroclast.api.nodeshard import NODE_SHARDS, SHARDING_CONFIG_MAP
from tests.e2e.harness.builders import pod
from tests.e2e.harness.shards import entry, limit


def test_shards_follow_load_and_configuration_and_outlive_a_bad_one(cluster):
    def desired():
        return {each.key: each.spec.nodes_desired for each in cluster.list(NODE_SHARDS)}

    def configure(*entries):
        data = {"sharding.yaml": yaml.dump({"schedulerConfigs": list(entries)})}
        metadata = {"name": SHARDING_CONFIG_MAP, "namespace": cluster.namespace}
        cluster.client.apply(CONFIG_MAPS, {"metadata": metadata, "data": data})

    def use(name, nodes):
        body = {"status": {"nodesInUse": nodes}}
        cluster.client.patch(NODE_SHARDS, cluster.get(NODE_SHARDS, name), body, sub="status")

    def refusals():
        return [event.message.partition(":")[0] for event in cluster.events(SHARDING_CONFIG_MAP)]

    cluster.add_node("a", cpu=10)
    cluster.add_node("b", cpu=10)
    where = f"--sharding-configmap-namespace={cluster.namespace}"
    cluster.use_flags("controllers", "--controllers=+sharding-controller", where)
    cluster.eventually(desired, {"volcano": ["a", "b"], "agent-scheduler": []})

    cluster.annotate(NODE_SHARDS, "volcano", {"example.com/note": "kept"})
    use("volcano", ["a", "b"])
    cluster.create(pod("load", cpu=8, nodeName="b", schedulerName="other"))
    cluster.eventually(desired, {"volcano": ["a"], "agent-scheduler": ["b"]})
    shard = cluster.get(NODE_SHARDS, "volcano")
    assert shard.status.nodes_in_use == ["a", "b"]
    assert shard.metadata.annotations == {"example.com/note": "kept"}

    configure(entry("only", limit(0)))
    cluster.eventually(desired, {"volcano": [], "only": ["a", "b"]})
    use("volcano", [])
    cluster.eventually(desired, {"only": ["a", "b"]})

    configure(entry("only", limit(-1)))
    cluster.eventually(refusals, ["The last good one stays in force"])
    cluster.client.delete(NODE_SHARDS, cluster.get(NODE_SHARDS, "only"))
    cluster.eventually(desired, {"only": ["a", "b"]})

    cluster.restart("controllers")
    cluster.eventually(lambda: "No shard changes" in refusals())
    assert desired() == {"only": ["a", "b"]}
