"""`ssh`: one key pair for the Job, so that its pods can log in to each other."""

import base64

from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    PublicFormat,
)

from controllers.job.draft import Draft
from controllers.job.plugins.base import Owned, Plugin
from pyroclast.api.core import SECRETS
from pyroclast.api.job_plugins import SshArguments

_FILES = ("id_rsa", "id_rsa.pub", "authorized_keys", "config")


class Ssh(Plugin[SshArguments]):
    @property
    def _secret_name(self) -> str:
        return f"{self.job.metadata.name}-ssh"

    def shape(self, draft: Draft) -> None:
        folder = self.arguments.ssh_key_file_path
        for_root = folder == SshArguments().ssh_key_file_path
        source = {
            "secretName": self._secret_name,
            "items": [{"key": file, "path": f".ssh/{file}"} for file in _FILES],
            "defaultMode": 0o600 if for_root else 0o644,  # root owns the files
        }
        volume = {"name": self._secret_name, "secret": source}
        draft.mount(volume, {"mountPath": folder, "subPath": ".ssh"}, draft.all_containers)

    def objects(self) -> list[Owned]:
        data = {"config": _encoded(self._config().encode())}
        return [Owned(SECRETS, self._secret_name, data=data, initial_data=self._keys)]

    def _config(self) -> str:
        """Open MPI dials a host's short name; scripts dial the whole, as the plugins list it."""
        port = self.arguments.port
        return "StrictHostKeyChecking no\nUserKnownHostsFile /dev/null\n" + "".join(
            f"Host {host.partition('.')[0]} {host}\n  HostName {host}\n  Port {port}\n"
            for task in self.job.spec.tasks
            for host in self.hosts(task)
        )

    def _keys(self) -> dict[str, str]:
        private = self.arguments.ssh_private_key.encode()
        public = self.arguments.ssh_public_key.encode()
        if not private:
            key = rsa.generate_private_key(public_exponent=65537, key_size=2048)
            private = key.private_bytes(
                Encoding.PEM, PrivateFormat.TraditionalOpenSSL, NoEncryption()
            )
            public = key.public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH) + b"\n"
        files = {"id_rsa": private, "id_rsa.pub": public, "authorized_keys": public}
        return {name: _encoded(content) for name, content in files.items()}


def _encoded(content: bytes) -> str:
    return base64.b64encode(content).decode()
