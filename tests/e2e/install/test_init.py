"""`admission-init` and the hook that guards what it leaves, in a running installation."""

import threading

import pytest

from manifests import init
from manifests.init.configuration import Keeper
from manifests.source.workloads import SCHEDULER_CONFIG_MAP
from pyroclast.api.core import CONFIG_MAPS


@pytest.mark.parametrize("kept", ["crd/jobs.batch.volcano.sh", "namespace/volcano-system"])
def test_what_holds_the_work_cannot_be_deleted_while_it_is_installed(cluster, kept):
    refusal = cluster.kubectl("delete", "--dry-run=server", kept, check=False).stderr

    assert "uninstall Pyroclast first" in refusal


def test_a_deleted_configuration_gets_one_round_to_be_replaced(cluster):
    keeper = Keeper(cluster.client, cluster.namespace)

    def after_a_round():
        keeper.ensure()
        return cluster.get(CONFIG_MAPS, SCHEDULER_CONFIG_MAP)

    first = after_a_round()
    cluster.client.delete(CONFIG_MAPS, first)

    assert after_a_round() is None
    assert after_a_round().data == first.data


def test_a_step_that_fails_holds_up_no_other(cluster, caplog):
    stop = threading.Event()

    init.repeat([Keeper(cluster.client, "absent").ensure, stop.set], stop)

    assert [record.error for record in caplog.records] == ['namespaces "absent" not found']
