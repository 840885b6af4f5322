"""What the appliers work from: the node, its pods and its configuration, as last heard of."""

import logging
from collections.abc import Callable
from contextlib import suppress

from colocation import config
from colocation.config import Config, ConfigError
from colocation.options import AgentOptions, Feature
from colocation.plan import features
from colocation.plan.features import Kernel, State
from colocation.plan.usage import Usage
from colocation.pods import NODE_PODS, NodePod, PodInfo
from pyroclast.api import agent
from pyroclast.api.core import CONFIG_MAPS, NODES, Node
from pyroclast.api.meta import object_key
from pyroclast.api.quantity import Amounts, amount
from pyroclast.kube.errors import KubeError
from pyroclast.process.runtime import Runtime

log = logging.getLogger(__name__)


class View:
    """Call `start` once the informers have listed."""

    node: Node
    usage: Usage
    """The last sample."""

    def __init__(self, runtime: Runtime, options: AgentOptions, kernel: Kernel) -> None:
        self.options, self.kernel = options, kernel
        self.client, self.events = runtime.client, runtime.events
        self.nodes = runtime.informer(NODES, fieldSelector=f"metadata.name={options.node}")
        self._pods = runtime.informer(NODE_PODS, fieldSelector=f"spec.nodeName={options.node}")
        self.config_maps = runtime.informer(
            CONFIG_MAPS, options.namespace, fieldSelector=f"metadata.name={agent.CONFIG_MAP}"
        )
        self.pods: dict[str, PodInfo] = {}
        """Those that have not finished."""
        self.last_good: Config | None = None
        """What the ConfigMap last said of this node that was valid."""
        self.config = Config()
        """That, under the node's annotations."""
        self.states: dict[Feature, State] = {}
        self.on: set[Feature] = set()
        self.stopping: set[Feature] = set()
        """Features that were on, and whose settings are still to be undone."""
        self.withdrawn = False
        """Whether the batch resources are known to be off the Node."""
        self.after_pods: list[Callable[[], None]] = []
        self.after_features: list[Callable[[], None]] = []
        """Called when the states or the configuration have changed."""
        self._inputs: object = None
        self._said: list[str] | None = None

    def start(self) -> None:
        if (node := self.nodes.get(self.options.node)) is None:
            raise KubeError(f"there is no node {self.options.node!r}; check --kube-node-name")
        self.node, annotations = node, node.metadata.annotations
        self.stopping = features.left_in_force(annotations)
        with suppress(KeyError, ConfigError):
            applied = f'{{"globalConfig": {annotations[agent.APPLIED_CONFIG]}}}'
            self.last_good = config.for_node(applied, {})
        self._pods.subscribe(self._pod_changed)
        self._review()
        self.nodes.subscribe(self._node_changed)
        self.config_maps.subscribe(lambda _old, _new: self._review())

    @property
    def allocatable(self) -> Amounts:
        offered = self.node.status.allocatable
        return {name: amount(name, offered.get(name, 0)) for name in ("cpu", "memory")}

    def stopped(self, undone: set[Feature]) -> None:
        """An applier has undone all that these features had set."""
        if undone & self.stopping:
            self.stopping -= undone
            self._tell(self.after_features)

    def set_network_fault(self, fault: str) -> None:
        self.kernel = self.kernel._replace(network_fault=fault)
        self._review()

    def _pod_changed(self, old: NodePod | None, new: NodePod | None) -> None:
        if new and new.status.phase not in ("Succeeded", "Failed"):
            self.pods[new.key] = PodInfo.of(new)
        elif old:
            self.pods.pop(old.key, None)
        self._tell(self.after_pods)

    def _node_changed(self, _: Node | None, node: Node | None) -> None:
        self.node = node or self.node
        self._review()

    def _review(self) -> None:
        meta = self.node.metadata
        stored = self.config_maps.get(object_key(self.options.namespace, agent.CONFIG_MAP))
        data = stored.data if stored else {agent.CONFIG_KEY: "{}"}
        inputs = (data, meta.labels, meta.annotations, self.kernel)
        if inputs == self._inputs:
            return
        self._inputs, before = inputs, (self.config, self.states)
        problems = self._read(data)
        self.config, ignored = config.with_annotations(self.last_good or Config(), meta.annotations)
        self._report(problems + ignored, changed=self.config != before[0])
        valid = self.config if self.last_good else None
        self.states = features.states(self.options.supported, valid, meta, self.kernel)
        on = {each for each, state in self.states.items() if state.word == features.ON}
        self.stopping, self.on = (self.stopping | self.on) - on, on
        if self.states != before[1]:
            log.info("features", extra={each: str(s) for each, s in self.states.items()})
        if (self.config, self.states) != before:
            self._tell(self.after_features)

    def _read(self, data: dict[str, str]) -> list[str]:
        try:
            if agent.CONFIG_KEY not in data:
                raise ConfigError(f"it has no key {agent.CONFIG_KEY}")
            self.last_good = config.for_node(data[agent.CONFIG_KEY], self.node.metadata.labels)
        except ConfigError as error:
            kept = "the last good configuration stays" if self.last_good else "it is not applied"
            return [f"ConfigMap {agent.CONFIG_MAP} is invalid, so {kept}: {error}"]
        return []

    def _report(self, problems: list[str], *, changed: bool) -> None:
        """In an event on the agent's own pod, or on the Node if it has none."""
        if problems == self._said and not changed:
            return
        self._said = problems
        own = self._pods.get(object_key(self.options.namespace, self.options.pod))
        kind, about = (NODE_PODS, own) if own else (NODES, self.node)
        for problem in problems:
            log.warning("bad configuration", extra={"error": problem})
            self.events.warning(kind, about, "ConfigApplyFailed", problem)
        if not problems:
            self.events.normal(kind, about, "ConfigApplySuccess", "The configuration is applied")

    def _tell(self, listeners: list[Callable[[], None]]) -> None:
        for listener in listeners:
            listener()
