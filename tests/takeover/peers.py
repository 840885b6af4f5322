"""The servers that both schedulers call: an extender, and a Prometheus that scrapes the nodes."""

import contextlib
import json
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import urllib3

from sandbox import ports, programs
from sandbox.process import Process


class Peers:
    """`loads` has the share of CPU and memory in use on each node. The extender bars `vetoed`."""

    def __init__(self, held, folder, loads, vetoed):
        self.loads, self.vetoed = loads, vetoed
        self._scraped = int(time.time()) - 900
        server = held.enter_context(ThreadingHTTPServer((ports.HOST, 0), _Handler))
        server.peers = self
        threading.Thread(target=server.serve_forever, daemon=True).start()
        held.callback(server.shutdown)
        target = f"{ports.HOST}:{server.server_port}"
        self.extender = f"http://{target}"

        job = {"job_name": "nodes", "honor_labels": True, "static_configs": [{"targets": [target]}]}
        settings = {"global": {"scrape_interval": "1s"}, "scrape_configs": [job]}
        (folder / "prometheus.yml").write_text(json.dumps(settings))
        address = f"{ports.HOST}:{ports.reserve(held)}"
        process = Process("prometheus", folder, folder)
        process.define([str(programs.tool("prometheus")), f"--web.listen-address={address}"])
        process.start()
        held.callback(process.stop)
        self.prometheus = f"http://{address}"

    def new_samples(self):
        """The first scrape gets a quarter of an hour, which the schedulers' means need."""
        now = int(time.time())
        seconds, self._scraped = range(self._scraped, now), now
        for node, load in self.loads.items():
            here = f'instance="{node}"'
            for at in seconds:
                yield f'node_cpu_seconds_total{{{here},mode="idle"}} {(1 - load) * at} {at}000\n'
                yield f"node_memory_MemAvailable_bytes{{{here}}} {(1 - load) * 2**30} {at}000\n"
                yield f"node_memory_MemTotal_bytes{{{here}}} {2**30} {at}000\n"

    def has_means(self):
        """Whether Prometheus can answer the schedulers' queries yet."""
        query = "avg_over_time(rate(node_cpu_seconds_total[5m])[10m:30s])"
        with contextlib.suppress(urllib3.exceptions.HTTPError, ValueError):
            return self._get("/api/v1/query", query=query).json()["data"]["result"]

    def queries(self):
        """How many Prometheus has answered."""
        pattern = r'^prometheus_http_requests_total{code="200",handler="/api/v1/query"} (\d+)'
        return int(re.search(pattern, self._get("/metrics").data.decode(), re.MULTILINE)[1])

    def _get(self, path, **fields):
        return urllib3.request("GET", self.prometheus + path, fields=fields, retries=False)


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self._answer("text/plain; version=0.0.4", "".join(self.server.peers.new_samples()))

    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        refused = asked["node"]["Name"] == self.server.peers.vetoed
        reply = {"status": "the extender says no", "code": 3} if refused else {}
        self._answer("application/json", json.dumps(reply))

    def _answer(self, kind, text):
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass
