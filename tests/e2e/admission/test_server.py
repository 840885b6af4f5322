"""The webhook's process, started by the test with a certificate of its own."""

import contextlib
import http.client
import json
import socket
import ssl
import subprocess
import sys
from datetime import UTC, datetime

import pytest

from certs.issue import issue
from pyroclast.api import limits
from tests.e2e.harness.waiting import eventually

HOST = "127.0.0.1"


class Webhook:
    def __init__(self, folder, kubeconfig):
        self.folder = folder
        self.first = issue([HOST], datetime.now(UTC))
        (folder / "crt").write_bytes(self.first.certificate)
        (folder / "key").write_bytes(self.first.key)
        with socket.create_server((HOST, 0)) as free:
            self.port = free.getsockname()[1]
        flags = [f"--tls-cert-file={folder / 'crt'}", f"--tls-private-key-file={folder / 'key'}"]
        flags += [f"--kubeconfig={kubeconfig}", f"--port={self.port}"]
        with (folder / "log").open("w") as log:
            command = [sys.executable, "-m", "cli", "admission", *flags]
            self.process = subprocess.Popen(command, stderr=log)

    def connect(self, bundle=None):
        tls = ssl.create_default_context(cadata=(bundle or self.first).ca.decode())
        connection = http.client.HTTPSConnection(HOST, self.port, context=tls, timeout=60)
        connection.connect()
        return connection

    def ready(self, bundle=None):
        with contextlib.suppress(OSError), contextlib.closing(self.connect(bundle)) as connection:
            return get(connection, "/readyz") == "ok"
        return False


def get(connection, path):
    connection.request("GET", path)
    return connection.getresponse().read().decode()


@pytest.fixture
def webhook(sandbox, tmp_path):
    started = Webhook(tmp_path, sandbox.kubeconfig)
    try:
        eventually(started.ready)
        yield started
    finally:
        started.process.terminate()
        started.process.wait(60)


def test_a_renewed_certificate_is_served_with_no_gap_and_sigterm_ends_it_cleanly(webhook):
    renewed = issue([HOST], datetime.now(UTC))
    with contextlib.closing(webhook.connect()) as kept:
        (webhook.folder / "crt").write_bytes(renewed.certificate)
        assert webhook.ready()  # the new certificate does not match the old key, so both wait
        (webhook.folder / "key").write_bytes(renewed.key)
        assert webhook.ready(renewed)
        assert "pyroclast_admission_reviews" in get(kept, "/metrics")
        webhook.process.terminate()
        assert webhook.process.wait(60) == 0
    entries = [json.loads(line) for line in (webhook.folder / "log").read_text().splitlines()]
    assert "reloaded" in [entry["message"] for entry in entries]
    assert not any("traceback" in entry for entry in entries)


def test_stalled_clients_do_not_tie_it_up(webhook):
    head = b"POST /jobs/validate HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\n\r\n"
    with contextlib.ExitStack() as stack:

        def sending(data):
            connection = stack.enter_context(contextlib.closing(webhook.connect()))
            connection.sock.sendall(data)
            return connection.sock

        for _ in range(40):  # of each kind, more than it has threads
            stack.enter_context(socket.create_connection((HOST, webhook.port)))
            sending(head[:20])
            sending(head % 100 + b"{")
        assert webhook.ready()
        assert b" 413 " in sending(head % (limits.MAX_REQUEST_BYTES + 1)).recv(100)
