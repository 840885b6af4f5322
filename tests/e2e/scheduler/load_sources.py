"""Servers on loopback that tell the nodes' load, and a real Prometheus that scrapes one."""

import json
import socket
import ssl
import subprocess
import threading
import time
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from certs.issue import issue
from pyroclast.api.meta import Object, Resource, rfc3339

_SERVICES = Resource("v1", "Service", "services", Object)
_API_SERVICES = Resource(
    "apiregistration.k8s.io/v1", "APIService", "apiservices", Object, namespaced=False
)
_GROUP = "custom.metrics.k8s.io"


def serve(cluster, answer, tls=None):
    """`answer` gets a request's handler and returns a status and a text. Returns the port."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, text = answer(self)
            self.send_response(status)
            self.send_header("Content-Type", "application/json" if tls else "text/plain")
            self.end_headers()
            self.wfile.write(text.encode())

        def do_POST(self):
            self.do_GET()

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    if tls:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    cluster.defer(server.server_close)
    cluster.defer(server.shutdown)
    return server.server_port


def custom_metrics(cluster, folder, cpu):
    """Register an adapter with the API server. `cpu` maps nodes to quantities, and may change."""

    def answer(request):
        path = request.path.partition("?")[0]
        if path == f"/apis/{_GROUP}/v1beta1":
            listed = {"kind": "APIResourceList", "groupVersion": f"{_GROUP}/v1beta1"}
            return 200, json.dumps({**listed, "apiVersion": "v1", "resources": []})
        if "/nodes/" not in path:
            return 404, "{}"
        values = cpu if path.endswith("node_cpu_usage_avg") else dict.fromkeys(cpu, "100m")
        items = [
            {"describedObject": {"name": node}, "timestamp": rfc3339(time.time()), "value": value}
            for node, value in values.items()
        ]
        return 200, json.dumps({"kind": "MetricValueList", "items": items})

    bundle = issue(["localhost"], datetime.now(UTC))
    (pem := folder / "adapter.pem").write_bytes(bundle.certificate + bundle.key)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(pem)
    service = {
        "namespace": cluster.namespace,
        "name": "adapter",
        "port": serve(cluster, answer, tls),
    }
    spec = {"type": "ExternalName", "externalName": "localhost"}
    cluster.create({"metadata": {"name": "adapter"}, "spec": spec}, _SERVICES)
    spec = {
        "group": _GROUP,
        "version": "v1beta1",
        "service": service,
        "insecureSkipTLSVerify": True,
    }
    spec |= {"groupPriorityMinimum": 100, "versionPriority": 100}
    made = cluster.create({"metadata": {"name": f"v1beta1.{_GROUP}"}, "spec": spec}, _API_SERVICES)
    cluster.defer(cluster.client.delete, _API_SERVICES, made)


def prometheus(cluster, folder, nodes):
    """`nodes` maps names to the percentages of CPU and memory in use, and the samples' age.

    Each scrape has three minutes of samples, since the queries take a mean over time.
    """

    def exporter(_):
        lines, now = [], int(time.time())
        for node, (cpu, memory, age) in nodes.items():
            for at in range(now - age - 180, now - age, 15):
                lines += [
                    f'{series}instance="{node}"}} {value} {at * 1000}'
                    for series, value in (
                        ('node_cpu_seconds_total{cpu="0",mode="idle",', at * (100 - cpu) / 100),
                        ('node_cpu_seconds_total{cpu="0",mode="user",', at * cpu / 100),
                        ("node_memory_MemAvailable_bytes{", 100 - memory),
                        ("node_memory_MemTotal_bytes{", 100),
                    )
                ]
        return 200, "\n".join(lines) + "\n"

    target = {"targets": [f"127.0.0.1:{serve(cluster, exporter)}"]}
    scrape = {"job_name": "nodes", "honor_labels": True, "static_configs": [target]}
    settings = {"global": {"scrape_interval": "1s"}, "scrape_configs": [scrape]}
    (folder / "prometheus.yml").write_text(json.dumps(settings))
    with socket.create_server(("127.0.0.1", 0)) as spare:
        address = f"127.0.0.1:{spare.getsockname()[1]}"
    with (folder / "prometheus.log").open("w") as log:
        command = ["prometheus", f"--web.listen-address={address}"]
        command += ["--config.file=prometheus.yml", "--storage.tsdb.path=data"]
        process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
    cluster.defer(process.wait)
    cluster.defer(process.kill)
    return process, f"http://{address}"
