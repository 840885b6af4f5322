"""The CRDs, as kubectl shows them."""

import json
import re

import pytest

from pyroclast.api.custom import CUSTOM_RESOURCES
from pyroclast.api.job import JOBS
from pyroclast.kube.calls import Call
from pyroclast.kube.errors import ApiError
from tests.e2e.harness import builders


def test_short_names_lead_to_volcanos_columns(cluster):
    cluster.create(builders.job("j"))
    cluster.create(builders.pod_group("g"))
    cluster.add_queue("q")

    def header(*arguments):
        return cluster.kubectl("get", *arguments).stdout.splitlines()[0].split()

    assert header("vj") == ["NAME", "STATUS", "MINAVAILABLE", "RUNNINGS", "AGE"]
    assert header("vcjob", "-o", "wide")[-1] == "QUEUE"
    assert header("pg") == ["NAME", "STATUS", "MINMEMBER", "RUNNINGS", "AGE"]
    assert header("q") == ["NAME", "PARENT"]


def test_explain_describes_a_field(cluster):
    def explained():
        return cluster.kubectl("explain", "vcjob.spec.tasks.replicas").stdout

    assert "How many pods the task has." in cluster.eventually(explained)


def test_defaults_apply_and_templates_are_kept_whole(cluster):
    cluster.create(builders.job("j", builders.task(labels={"a": "b"}, hostname="h")))

    spec = cluster.raw(JOBS, "j")["spec"]

    assert (spec["queue"], spec["maxRetry"]) == ("default", 3)
    template = spec["tasks"][0]["template"]
    assert (template["metadata"]["labels"], template["spec"]["hostname"]) == ({"a": "b"}, "h")


def test_bounds_and_misspelt_fields_are_refused_by_path(cluster):
    with pytest.raises(ApiError, match=r"spec\.minMember"):
        cluster.create(builders.pod_group("g", -1))

    typo = json.dumps(builders.pod_group("g", minMembers=1))
    refused = cluster.kubectl("create", "-f", "-", stdin=typo, check=False)
    assert re.search(r'spec\): unknown field "minMembers"|"spec\.minMembers"', refused.stderr)


def test_viewers_read_and_editors_write_all_but_queues(cluster):
    def may(user, verb, resource):
        what = {"group": resource.group, "resource": resource.plural, "verb": verb}
        spec = {"user": user, "resourceAttributes": what | {"namespace": cluster.namespace}}
        where = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
        answer = cluster.client.send(Call("POST", where, {"spec": spec}))
        return json.loads(answer)["status"]["allowed"]

    for role in ("view", "edit"):
        cluster.kubectl("create", "rolebinding", role, f"--clusterrole={role}", f"--user={role}")

    for each in CUSTOM_RESOURCES:
        cluster.eventually(lambda each=each: may("view", "list", each), each.namespaced)
        cluster.eventually(lambda each=each: may("edit", "create", each), each.namespaced)
        assert not may("view", "create", each)
