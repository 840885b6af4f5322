"""Credentials for tests that act as someone else."""

import json

from pyroclast.kube import calls
from sandbox.install import SERVICE_ACCOUNTS


def token_of(sandbox, namespace, account="default"):
    where = calls.path(SERVICE_ACCOUNTS, namespace, account, "token")
    answer = sandbox.client.send(calls.Call("POST", where, {"spec": {}}))
    return json.loads(answer)["status"]["token"]
