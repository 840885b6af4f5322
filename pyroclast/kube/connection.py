"""Where the API server is and who we are to it, from a kubeconfig or a service account."""

import contextlib
import ipaddress
import os
import ssl
import time
import urllib.request
from collections.abc import Sequence
from http import HTTPStatus
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from pyroclast import __version__
from pyroclast.kube import calls
from pyroclast.kube.errors import ConfigError

# Importing `kubernetes` is slow, so it waits until a connection is made.
if TYPE_CHECKING:
    from kubernetes.client import Configuration

_RENEWAL_PAUSE = 1.0


class Connection:
    """Address, TLS and credentials. Tokens that expire or rotate are renewed as they are used."""

    def __init__(
        self,
        kubeconfig: str | Path | None = None,
        *,
        master: str | None = None,
        context: str | None = None,
        agent: str = "pyroclast",
    ) -> None:
        """Read `kubeconfig`, else `$KUBECONFIG`, else the pod's account, else `~/.kube/config`."""
        self._agent = f"{agent}/{__version__}"
        self.namespace = "default"
        """The namespace of the kubeconfig's context."""
        path = str(kubeconfig or os.environ.get("KUBECONFIG", ""))
        if not path and "KUBERNETES_SERVICE_HOST" not in os.environ:
            path = str(Path("~/.kube/config").expanduser())
        source = f"kubeconfig {path}" if path else "the pod's service account"
        self._path, self._context = path, context
        self._renewed_at = float("-inf")
        self._acts_as: list[tuple[str, str]] = []
        try:
            self._config = self._load()
            self.tls = self._tls_context()
        except Exception as error:  # the loader raises whatever its parsers and plugins do
            raise ConfigError(f"cannot use {source}: {_cause(error)}") from error
        self.server: str = (master or self._config.host).rstrip("/")
        self.server_name: str | None = self._config.tls_server_name
        self.proxy: str | None = self._config.proxy or environment_proxy(self.server)

    def headers(self) -> dict[str, str]:
        headers = {"User-Agent": self._agent, "Accept": "application/json"}
        for setting in self._config.auth_settings().values():
            if setting["value"]:
                headers["Authorization"] = setting["value"].strip()
        return headers

    def impersonate(self, user: str | None, groups: Sequence[str]) -> None:
        """Act as another user, as `kubectl --as` does. The API server checks that we may."""
        self._acts_as = [("Impersonate-Group", group) for group in groups]
        self._acts_as += [("Impersonate-User", user)] if user else []

    def headers_for(self, call: calls.Call) -> list[tuple[str, str]]:
        return [*self.headers().items(), ("Content-Type", call.content_type), *self._acts_as]

    def retry_delay(self, code: int, retry_after: str | None) -> float | None:
        """When to send a refused call again, if at all. A refused token is first read anew."""
        if code == HTTPStatus.UNAUTHORIZED:
            return 0 if self._renew() else None
        return calls.retry_delay(code, retry_after)

    def _renew(self) -> bool:
        """The loader follows a token that states its expiry, but not a replaced `tokenFile`."""
        if time.monotonic() - self._renewed_at < _RENEWAL_PAUSE:
            return False
        self._renewed_at, before = time.monotonic(), self.headers()
        with contextlib.suppress(Exception):  # the refusal that led here is the one to report
            config = self._load()
            if config.host == self._config.host:  # another cluster's token must not come here
                self._config = config
        return self.headers() != before

    def _load(self) -> "Configuration":
        from kubernetes import config as kube_config
        from kubernetes.client import Configuration

        config = Configuration()
        config.proxy = None  # so that one set from here on is the kubeconfig's own
        if self._path:
            self._load_file(self._path, self._context, config)
        else:
            kube_config.load_incluster_config(config)
        return config

    def _load_file(self, path: str, context: str | None, config: "Configuration") -> None:
        from kubernetes import config as kube_config
        from kubernetes.config.kube_config import KubeConfigMerger

        if not any(Path(part).expanduser().is_file() for part in path.split(os.pathsep)):
            raise FileNotFoundError("no such file; set KUBECONFIG or pass --kubeconfig")
        kube_config.load_kube_config(path, context, config, persist_config=False)
        contexts, current = kube_config.list_kube_config_contexts(path)
        chosen = next((each for each in contexts if each["name"] == context), current)
        self._context = chosen["name"]
        self.namespace = chosen["context"].get("namespace") or self.namespace
        users = KubeConfigMerger(path).config.value.get("users") or ()
        user = next((u for u in users if u["name"] == chosen["context"].get("user")), None)
        if user and not self._acts_as and (details := user.safe_get("user")):
            self.impersonate(details.get("as"), details.get("as-groups") or ())

    def _tls_context(self) -> ssl.SSLContext:
        tls = ssl.create_default_context(cafile=self._config.ssl_ca_cert)
        # Many clusters' CAs lack extensions that Python 3.13 demands and Go does not.
        tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if not self._config.verify_ssl:
            tls.check_hostname = False
            tls.verify_mode = ssl.CERT_NONE
        if self._config.cert_file:
            tls.load_cert_chain(self._config.cert_file, self._config.key_file)
        return tls


def environment_proxy(server: str) -> str | None:
    """The proxy that the environment names for `server`. As in Go, loopback never has one."""
    url = urlsplit(server)
    host = url.hostname or ""
    proxies = urllib.request.getproxies_environment()
    if host == "localhost" or urllib.request.proxy_bypass(url.netloc):
        return None
    for direct in ("127.0.0.0/8", "::1", *proxies.get("no", "").split(",")):
        with contextlib.suppress(ValueError):
            if ipaddress.ip_address(host) in ipaddress.ip_network(direct.strip(), strict=False):
                return None
    return proxies.get(url.scheme)


def _cause(error: Exception) -> str:
    if isinstance(error, UnicodeDecodeError):
        return "it is not UTF-8 text; save it as UTF-8"
    # A YAML error goes on to quote the file, which holds credentials.
    if mark := getattr(error, "problem_mark", None):
        return f"line {mark.line + 1} is not valid YAML"
    return str(error).partition("\n")[0] or type(error).__name__
