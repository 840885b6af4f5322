"""What the installed webhook configurations mean for a cluster when the webhook is down."""

import pytest

from pyroclast.kube.errors import ApiError
from tests.e2e.harness.builders import job, pod


def test_i2_pods_are_created_as_usual_while_the_webhook_is_down(cluster):
    cluster.stop("admission")

    with pytest.raises(ApiError, match="failed calling webhook"):
        cluster.create(job("refused"))
    made = cluster.create(pod("other", schedulerName="default-scheduler"))

    assert [each.metadata.uid for each in cluster.pods()] == [made.metadata.uid]
