"""The scheduler against an extender on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from pyroclast.api.pod import PODS
from tests.e2e.harness import builders
from tests.scheduler.plugins.extender.served import FPGA, MANAGED, configuration


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        self.server.awake.wait()
        refused = request["node"]["Name"] == "a"
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"status": "no", "code": 3} if refused else {}).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as made:
        made.requests, made.awake = [], threading.Event()
        made.handle_error = lambda *_: None  # the scheduler has hung up
        threading.Thread(target=made.serve_forever, args=[0.01]).start()
        yield made
        made.awake.set()
        made.shutdown()


def test_a_hanging_extender_delays_only_its_pod_and_later_sees_it_whole(cluster, server):
    for name in "ab":
        cluster.add_node(name, cpu=2, resources={FPGA: "1"})
    url = f"http://user:secret@127.0.0.1:{server.server_port}"
    cluster.use_scheduler_conf(
        configuration(["predicate"], url, managedResources=[FPGA], httpTimeout="500ms")
    )
    managed = builders.job("managed", builders.task(cpu=1, **MANAGED))
    managed["spec"]["tasks"][0]["template"]["spec"]["containers"][0]["workingDir"] = "/unmodelled"
    cluster.create(managed)
    cluster.create(builders.job("plain", builders.task(cpu=1)))
    cluster.await_phase(PODS, "plain-main-0", "Running")

    def why():
        return cluster.pyroclast("why", "managed", "-n", cluster.namespace).stdout

    cluster.eventually(
        lambda: "did not answer within 0.5 s at predicate" in " ".join(why().split())
    )
    server.awake.set()
    assert cluster.await_phase(PODS, "managed-main-0", "Running").spec.node_name == "b"
    last = server.requests[-1]
    assert last["task"]["Pod"]["spec"]["containers"][0]["workingDir"] == "/unmodelled"
    assert last["node"]["Node"]["kind"] == "Node"
    state = cluster.kubectl("get", "-n", "volcano-system", "cm/volcano-scheduler-state", "-oyaml")
    assert "urlPrefix" in state.stdout
    assert "secret" not in state.stdout + cluster.describe()
