"""The schedulers' configuration: good versions that differ, and files that must be refused."""

import itertools

import yaml

from pyroclast.api import names
from pyroclast.api.core import CONFIG_MAPS
from scheduler.plugins.catalogue import ENTRY_POINT_GROUP
from tests.faults.scheduling import BROKEN, CONFIG_KEY, CONFIG_MAP, PLUGIN

# Deadlines are short, so that the faults outlast them.
_SETTINGS = {
    "slowAcknowledgement": "2s",
    "lostAcknowledgement": "5s",
    "repairHold": "3s",
    "podArrival": "3s",
    "claimAfter": "1s",
    "consolidateAfter": "2s",
    "moveCooldown": "5s",
}
VARIANTS = (["proportion"], ["capacity"], ["proportion", "drf"], ["overcommit", "no-such-plugin"])
DAMAGE = (
    lambda text: "",
    lambda text: text + "tiers: [\n",
    lambda text: text.replace("preempt", "preempd"),
    lambda text: text.replace("actions:", "action:"),
    lambda text: text.replace("- name: gang", "- {name: gang, enableJobReady: perhaps}"),
)


class Configuration:
    def __init__(self, sandbox, client, moves_per_hour):
        self.moves_per_hour = moves_per_hour
        self.packages = sandbox.state / "packages"
        """With this on their path, the schedulers find the plugin that raises exceptions."""
        self.orders = sandbox.state / "orders"
        """The folder in which that plugin looks for its orders."""
        self._file = sandbox.scheduler_conf
        self._client = client
        self._versions = itertools.count(1)
        self.orders.mkdir()
        installed = self.packages / "faulty-1.0.dist-info"
        installed.mkdir(parents=True)
        (installed / "METADATA").write_text("Name: faulty\nVersion: 1.0\n")
        entry = f"[{ENTRY_POINT_GROUP}]\n{PLUGIN} = tests.faults.plugin:Faulty\n"
        (installed / "entry_points.txt").write_text(entry)

    def next_version(self, variant=VARIANTS[0]):
        own = {"orders": str(self.orders), "version": next(self._versions)}
        plugins = ["priority", "gang", "predicates", "nodeorder", "deviceshare", *variant]
        settings = _SETTINGS | {"movesPerHour": self.moves_per_hour}
        return yaml.safe_dump(
            {
                "actions": "enqueue, allocate, preempt, backfill, consolidate",
                "configurations": [{"name": "allocate", "arguments": settings}],
                "tiers": [
                    {"plugins": [{"name": name} for name in plugins]},
                    {"plugins": [{"name": PLUGIN, "arguments": own}]},
                ],
            }
        )

    def offer(self, text, *, broken=False):
        """Change the ConfigMap, and then the file in one step, as kubelet does."""
        stored = self._client.get(CONFIG_MAPS, names.SYSTEM_NAMESPACE, CONFIG_MAP)
        marked = {"annotations": {BROKEN: "true" if broken else None}}
        self._client.patch(CONFIG_MAPS, stored, {"metadata": marked, "data": {CONFIG_KEY: text}})
        draft = self._file.with_suffix(".draft")
        draft.write_text(text)
        draft.replace(self._file)
