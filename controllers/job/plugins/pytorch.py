"""`pytorch`: the variables that `torch.distributed` reads to find its peers."""

import shlex

from controllers.job.draft import Draft, add_env, open_port
from controllers.job.plugins.base import Plugin
from pyroclast.api.job_plugins import PytorchArguments

_WAITER = "wait-for-master"
_WAIT_SCRIPT = """\
host={host} port={port} left={timeout}
while ! (
  nc -z "$host" "$port" || nc -w 2 "$host" "$port" </dev/null || : >"/dev/tcp/$host/$port"
) 2>/dev/null; do
  if [ "$left" -le 0 ]; then
    echo "$host:$port did not answer within {timeout} s" >&2
    exit 1
  fi
  left=`expr "$left" - 2`
  sleep 2
done
"""
"""Some builds of busybox have no `nc -z`, and some images have only bash."""


class Pytorch(Plugin[PytorchArguments]):
    def shape(self, draft: Draft) -> None:
        named = self.arguments
        master = self.task(named.master)
        if master is None:
            return
        address = self.host(master, 0)
        size = sum(self.replicas(name) for name in {named.master, named.worker})
        open_port(draft.containers, "pytorchjob-port", named.port)
        add_env(draft.containers, MASTER_ADDR=address, MASTER_PORT=named.port, WORLD_SIZE=size)
        if draft.slot.task == named.worker:
            add_env(draft.containers, RANK=draft.slot.ordinal + 1)
            if named.wait_master_enabled:
                self._wait_for(address, draft)
        elif draft.slot.task == named.master:
            add_env(draft.containers, RANK=0)

    def _wait_for(self, address: str, draft: Draft) -> None:
        named = self.arguments
        before = draft.spec.setdefault("initContainers", [])
        if all(container.get("name") != _WAITER for container in before):
            script = _WAIT_SCRIPT.format(
                host=shlex.quote(address), port=named.port, timeout=named.wait_master_timeout
            )
            command = ["sh", "-c", script]
            before.append({"name": _WAITER, "image": named.wait_master_image, "command": command})
