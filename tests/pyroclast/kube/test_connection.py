"""Reading a kubeconfig. Nothing here connects."""

import json
import os

import pytest

from pyroclast.kube.connection import Connection
from pyroclast.kube.errors import ConfigError

PROXY = "http://127.0.0.1:3128"


@pytest.fixture
def kubeconfig(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)

    def write(server="https://127.0.0.1:6443", **cluster):
        contexts = [
            {"name": name, "context": {"cluster": "c", "user": "u", "namespace": name}}
            for name in ("one", "two")
        ]
        config = {
            "clusters": [{"name": "c", "cluster": {"server": server, **cluster}}],
            "users": [{"name": "u", "user": {"token": "word"}}],
            "contexts": contexts,
            "current-context": "one",
        }
        (tmp_path / "config").write_text(json.dumps(config))
        return tmp_path / "config"

    return write


def test_the_context_gives_the_namespace_and_the_token(kubeconfig, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(kubeconfig()))

    assert (Connection().namespace, Connection(context="two").namespace) == ("one", "two")
    assert Connection().headers()["Authorization"] == "Bearer word"


@pytest.mark.parametrize(
    ("host", "proxy"),
    [
        ("127.0.0.1", None),
        ("localhost", None),
        ("[::1]", None),
        ("192.0.2.7", None),
        ("api.inside.invalid", None),
        ("198.51.100.7", PROXY),
        ("api.outside.invalid", PROXY),
    ],
)
def test_the_environments_proxy_spares_loopback_and_no_proxy(kubeconfig, monkeypatch, host, proxy):
    monkeypatch.setenv("HTTPS_PROXY", PROXY)
    monkeypatch.setenv("NO_PROXY", "192.0.2.0/24, .inside.invalid")

    assert Connection(kubeconfig(f"https://{host}:6443")).proxy == proxy


def test_the_kubeconfigs_own_proxy_always_applies(kubeconfig):
    assert Connection(kubeconfig(**{"proxy-url": PROXY})).proxy == PROXY


def test_a_broken_file_is_named_but_not_quoted(tmp_path):
    (tmp_path / "config").write_text("users: [token: hunter2\n")

    with pytest.raises(ConfigError, match=r"cannot use kubeconfig .*config") as raised:
        Connection(tmp_path / "config")
    assert "hunter2" not in str(raised.value)
