"""A stand-in for a kubelet's containerLogs endpoint, which the real API server proxies to."""

import contextlib
import datetime
import queue
import ssl
import threading
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        url = urlsplit(self.path)
        query = {name: value for name, (value,) in parse_qs(url.query).items()}
        pod = url.path.split("/")[3]
        self.server.queries.append(query)
        if pod not in self.server.logs:
            self.send_error(500)
            return
        self.send_response(200)
        self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(self.server.logs[pod])
        while "follow" in query and (more := self.server.later[pod].get(timeout=120)):
            self.wfile.write(more)

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def serve(folder):
    """`logs[pod]` is what a pod has written. Followers get `later[pod]`, until a None."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
    server.logs, server.later, server.queries = {}, defaultdict(queue.SimpleQueue), []
    server.socket = _tls(folder / "kubelet.pem").wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
    with server:
        try:
            yield server
        finally:
            server.shutdown()


def _tls(path):
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string("CN=kubelet")
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    pem = serialization.Encoding.PEM
    private = key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    path.write_bytes(private + builder.sign(key, hashes.SHA256()).public_bytes(pem))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(path)
    return context
