"""A client certificate outranks a token at the API server, so a viewer must never present ours."""

import contextlib
import json
import socket
import ssl
from concurrent.futures import ThreadPoolExecutor

from dashboard.access import TokenConnection
from pyroclast.kube.connection import Connection
from tests.e2e.cli.kubelet_logs import _tls as self_signed


def certificate_presented(client_tls, server_tls):
    near, far = socket.socketpair()
    with ThreadPoolExecutor(1) as pool, contextlib.ExitStack() as sockets:
        accepting = pool.submit(server_tls.wrap_socket, far, server_side=True)
        sockets.enter_context(client_tls.wrap_socket(near))
        return bool(sockets.enter_context(accepting.result(60)).getpeercert())


def test_a_viewers_connection_carries_only_the_viewers_token(tmp_path):
    pem = tmp_path / "both.pem"
    server = self_signed(pem)
    server.load_verify_locations(pem)
    server.verify_mode = ssl.CERT_OPTIONAL
    cluster = {"server": "https://127.0.0.1:1", "insecure-skip-tls-verify": True}
    user = {"client-certificate": str(pem), "client-key": str(pem), "token": "own"}
    config = {
        "clusters": [{"name": "c", "cluster": cluster}],
        "users": [{"name": "u", "user": user}],
        "contexts": [{"name": "x", "context": {"cluster": "c", "user": "u"}}],
        "current-context": "x",
    }
    (tmp_path / "config").write_text(json.dumps(config))
    own = Connection(tmp_path / "config")
    viewer = TokenConnection(own, "theirs")

    assert [certificate_presented(each.tls, server) for each in (own, viewer)] == [True, False]
    tokens = [each.headers()["Authorization"] for each in (own, viewer)]
    assert tokens == ["Bearer own", "Bearer theirs"]
