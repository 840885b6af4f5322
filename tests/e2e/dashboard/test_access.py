"""Who is served what, and the manifest."""

from pathlib import Path

import pytest
import urllib3
import yaml

from dashboard.access import SignIn
from pyroclast.api.job import JOBS
from pyroclast.api.pod import PODS
from pyroclast.api.queue import QUEUES
from pyroclast.kube.errors import ApiError
from tests.e2e.dashboard import served
from tests.e2e.harness import builders
from tests.e2e.harness.accounts import token_of


@pytest.fixture
def elsewhere(cluster):
    """Another namespace. Each holds one Job."""
    other = cluster.add_namespace()
    theirs = builders.job("theirs")
    theirs["metadata"]["namespace"] = other
    cluster.create(theirs)
    cluster.create(builders.job("mine"))
    return other


def job_names(dashboard, namespace, token=None):
    return [row["name"] for row in dashboard.read(f"jobs?namespace={namespace}", token)["items"]]


def test_a_member_of_one_namespace_is_served_nothing_else(cluster, shared, elsewhere):
    token, own = served.member(cluster, "view"), cluster.namespace
    session = shared.read("session", token)
    assert (session["home"], session["everywhere"]) == (own, False)
    cluster.eventually(lambda: job_names(shared, own, token), ["mine"])
    assert shared.read("namespaces", token) == []
    waiting = f"overview?namespace={own}"
    cluster.eventually(lambda: shared.read(waiting, token)["points"][-1]["groups"]["waiting"], 1)
    assert {point["capacity"] for point in shared.read(waiting, token)["points"]} == {None}

    queues = shared.read("queues", token)
    assert "default" in [each["name"] for each in queues["queues"]]
    assert (queues["line"], queues["capacity"], queues["sharesHidden"]) == (None, None, True)

    closed = ["cards", f"pods/{elsewhere}/theirs-main-0/log"]
    closed += [f"jobs/{elsewhere}/theirs{part}" for part in ("", "/events", "/yaml")]
    for page in ("jobs", "podgroups", "overview"):
        closed += [page, f"{page}?namespace={elsewhere}"]
    for given, status in ((token, 403), ("not-a-token", 401), (None, 401)):
        answers = {path: shared.request(f"api/{path}", token=given).status for path in closed}
        assert answers == dict.fromkeys(closed, status)
    assert token not in shared.log.read_text()


def test_rbac_decides_what_a_viewer_may_do(cluster, shared):
    uid = cluster.create(builders.job("j")).metadata.uid
    viewer, editor = served.member(cluster, "view"), served.member(cluster, "edit")
    path = f"jobs/{cluster.namespace}/j"
    assert [shared.read(path, each)["mayDelete"] for each in (viewer, editor)] == [False, True]

    def order(token, action, uid=uid, path=path):
        return shared.request(f"api/{path}", {"action": action, "uid": uid}, token=token).status

    assert [order(viewer, "suspend"), order(viewer, "delete")] == [403, 403]
    queue_uid = cluster.get(QUEUES, "default").metadata.uid
    assert order(editor, "close", queue_uid, "queues/default") == 403
    assert order(editor, "delete", uid="an-earlier-job") == 409
    text = yaml.safe_dump(builders.job("new"))
    body = {"text": text, "namespace": cluster.namespace, "dryRun": False}
    (outcome,) = shared.request("api/submit", body, token=viewer).json()
    assert "forbidden" in outcome["problem"]
    assert order(editor, "delete") == 200
    assert cluster.list(JOBS) == []


def test_the_manifests_viewer_role_shows_every_page(cluster, shared):
    role, account = "pyroclast-dashboard-viewer", f"{cluster.namespace}:default"
    binding = ("clusterrolebinding", cluster.namespace)
    cluster.kubectl("create", *binding, f"--clusterrole={role}", f"--serviceaccount={account}")
    cluster.defer(cluster.kubectl, "delete", *binding)
    served.await_right(cluster.sandbox, account, "-A")
    token = token_of(cluster.sandbox, cluster.namespace, "default")
    cluster.create(builders.job("j"))
    cluster.eventually(lambda: shared.read(f"jobs/{cluster.namespace}/j/events", token))
    cluster.eventually(lambda: shared.read("cards", token)["claims"])
    queues = cluster.eventually(lambda: shared.read("queues", token))
    assert (queues["sharesHidden"], queues["mayCommand"]) == (False, False)


def test_a_viewer_gets_none_of_the_processs_own_credentials(cluster):
    sign_in = SignIn(cluster.client.connection)
    token = token_of(cluster.sandbox, cluster.namespace, "default")
    viewer = sign_in.viewer(f"Bearer {token}")
    assert viewer.name() == f"system:serviceaccount:{cluster.namespace}:default"
    assert not viewer.may("update", QUEUES)
    with pytest.raises(ApiError, match="Unauthorized"):
        sign_in.viewer("Bearer not-a-token")


def test_a_viewer_signs_in_where_the_server_has_no_self_reviews(cluster, monkeypatch):
    monkeypatch.setattr(
        "pyroclast.kube.identity._SELF_REVIEWS", "/apis/authentication.k8s.io/v1/absent"
    )
    token = token_of(cluster.sandbox, cluster.namespace)
    viewer = SignIn(cluster.client.connection).viewer(f"Bearer {token}")
    assert viewer.name() == f"system:serviceaccount:{cluster.namespace}:default"


def test_a_local_dashboard_with_rights_in_one_namespace(cluster, elsewhere, tmp_path):
    kubeconfig = served.kubeconfig_with(served.member(cluster, "edit"), cluster.sandbox, tmp_path)
    with served.serve(tmp_path, kubeconfig) as local:
        cluster.eventually(lambda: job_names(local, cluster.namespace), ["mine"])
        assert local.request(f"api/jobs?namespace={elsewhere}").status == 403

        path = f"api/jobs/{cluster.namespace}/mine"
        order = {"action": "delete", "uid": cluster.get(JOBS, "mine").metadata.uid}
        for header in ("Host: a.example", "Origin: http://a.example", "Sec-Fetch-Site: same-site"):
            assert local.request(path, order, headers=dict([header.split(": ")])).status == 403
        assert local.request(path, order, headers={"Content-Type": "text/plain"}).status == 415
        assert local.request(path, {"action": "delete"}).status == 400
        assert "$.page" in local.request("api/jobs?page=x").json()["error"]
        assert "default-src 'none'" in local.request("").headers["Content-Security-Policy"]

        assert local.request(path, order).status == 200
        cluster.eventually(lambda: job_names(local, cluster.namespace), [])


def test_a_local_dashboard_answers_only_those_who_have_its_link(cluster, local):
    order = {"action": "delete", "uid": cluster.create(builders.job("j")).metadata.uid}
    job = f"jobs/{cluster.namespace}/j"
    calls = [("POST", path) for path in (job, "submit", "queues/default")]
    calls += [("GET", path) for path in ("session", "jobs", "cards", f"{job}/yaml")]
    for given in ("", "Token", "Token wrong", f"Token {local.secret[:-1]}", "Token \xe9"):
        headers = {"Authorization": given} if given else {}
        for method, path in calls:
            body = order if method == "POST" else None
            answer = urllib3.request(method, f"{local.url}api/{path}", json=body, headers=headers)
            assert answer.status == 401, (given, path)
    assert cluster.get(JOBS, "j")

    answer = local.request(f"api/{job}", order)
    assert (answer.status, cluster.list(JOBS)) == (200, [])
    assert "Set-Cookie" not in answer.headers


def test_the_secret_is_only_in_the_printed_link(local):
    assert local.log.read_text().count(local.secret) == 1
    assert local.log.stat().st_mode & 0o077 == 0
    assert local.secret not in Path(f"/proc/{local.pid}/cmdline").read_text()
    assert local.secret not in local.request("").data.decode()


def test_a_shared_dashboard_has_no_secret_that_would_grant_its_own_rights(shared):
    assert shared.link == shared.url
    for given in ("Token", "Token None"):
        assert shared.request("api/jobs", headers={"Authorization": given}).status == 401


def test_the_manifest_passes_restricted_pod_security(cluster):
    text = yaml.safe_dump_all(served.MANIFEST)
    applied = cluster.sandbox.kubectl("apply", "--dry-run=server", "-f", "-", stdin=text)
    assert applied.returncode == 0, applied.stderr
    strict = cluster.add_namespace(labels={"pod-security.kubernetes.io/enforce": "restricted"})
    spec = served.MANIFEST[-1]["spec"]["template"]["spec"] | {"serviceAccountName": "default"}
    pod = {"metadata": {"namespace": strict, "name": "dashboard"}, "spec": spec}
    assert cluster.client.create(PODS, pod, dryRun="All").metadata.name == "dashboard"
    with pytest.raises(ApiError, match="PodSecurity"):
        cluster.client.create(PODS, pod | {"spec": spec | {"securityContext": {}}}, dryRun="All")
