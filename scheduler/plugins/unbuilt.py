"""Placeholders for the plugins of Volcano that are not built.

The scheduler starts with any of them in its file. It then binds no pod that the real plugin might
have refused for good reason, and lets every other pod run.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from fnmatch import fnmatchcase

import numpy as np

from pyroclast.api.remedies import Action, Remedy
from pyroclast.api.waits import Cause, Wait
from scheduler.config.arguments import Arguments
from scheduler.config.problems import Effect
from scheduler.engine.protocols import Check, Plugin
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.naming import subject_of
from scheduler.engine.state.work import PodInfo

WAIVER = "pyroclast.waive"
HOW_TO_WAIVE = f"To schedule without it, remove it or give it the argument {WAIVER}: true"


class KeepPending:
    """Keeps some pods off every node, and tells them why."""

    def __init__(
        self,
        cluster: Cluster,
        concerns: Callable[[PodInfo], bool],
        why: str,
        actions: tuple[Action, ...] = (Action.CORRECT_TEMPLATE, Action.CHANGE_CONFIGURATION),
    ) -> None:
        self.concerns = concerns
        self._nodes = cluster.nodes
        self._why = why
        self._remedies = tuple(map(Remedy, actions))

    def check_pod(self, member: PodInfo) -> Iterable[Check]:
        return [Check(f"because {self._why}", np.zeros(self._nodes.size, np.bool_), fixed=True)]

    def blocks(self, member: PodInfo) -> Wait | None:
        if not self.concerns(member):
            return None
        summary = f"{subject_of(member)} cannot run: {self._why}."
        return Wait(Cause.UNSUPPORTED, summary, remedies=self._remedies)


def asks_for(patterns: Collection[str]) -> Callable[[PodInfo], bool]:
    """A test of whether any container of a pod names one of these resources."""

    def asks(member: PodInfo) -> bool:
        spec = member.pod.spec
        return any(
            fnmatchcase(name, pattern)
            for container in (*spec.init_containers, *spec.containers)
            for name in container.resources.limits | container.resources.requests
            for pattern in patterns
        )

    return asks


def without_allocate(cluster: Cluster, *, backfill: bool) -> KeepPending:
    """Volcano then binds nothing, apart from the best-effort pods that `backfill` places."""
    return KeepPending(
        cluster,
        lambda member: not backfill or member.shape.request.keys() != {"pods"},
        "the scheduler's configuration lacks the action allocate",
        (Action.CHANGE_CONFIGURATION,),
    )


class Unbuilt(Plugin):
    """The base placeholder. It is used directly for a plugin that never refuses a pod."""

    def __init__(self, cluster: Cluster, arguments: Arguments) -> None:
        super().__init__(cluster, arguments)
        arguments.ignore(*arguments.names())
        self._parts: list[object] = []
        waived = arguments.flag(WAIVER, False) or not arguments.switch("Predicate")
        instead = "" if waived else self._add_safeguards(arguments)
        self.effect = Effect.UNSUPPORTED if instead else Effect.HARMLESS
        self.outcome = f"so {instead}. {HOW_TO_WAIVE}" if instead else "and is skipped"

    def parts(self) -> Iterable[object]:
        return self._parts

    def _add_safeguards(self, arguments: Arguments) -> str:
        """Adds the parts that keep pods safe, and returns what happens to those pods."""
        return ""


class Extender(Unbuilt):
    """The extender is never called, so it is treated as one that does not answer."""

    def _add_safeguards(self, arguments: Arguments) -> str:
        def has(*verbs: str) -> bool:
            return any(arguments.text(f"extender.{verb}Verb") for verb in verbs)

        if arguments.flag("extender.ignorable", False):
            return "pods are placed without asking it, as extender.ignorable allows"
        managed = arguments.read("extender.managedResources", list[str], [])
        judges_groups = has("jobEnqueueable", "jobReady", "queueOverused")
        why = "it needs the consent of the plugin extender, which is not built"
        outcomes = []
        if judges_groups or has("predicate", "allocateFunc"):
            if judges_groups or not managed:
                self._parts.append(KeepPending(self.cluster, lambda _: True, why))
                outcomes.append("every pod waits")
            else:
                self._parts.append(KeepPending(self.cluster, asks_for(managed), why))
                outcomes.append(f"pods that ask for {' or '.join(managed)} wait")
        if has("preemptable", "reclaimable"):
            self._parts.append(_NoVictims())
            outcomes.append("no pod is evicted")
        return " and ".join(outcomes) or "pods are placed without asking it"


class _NoVictims:
    def spares(self, victims: Sequence[PodInfo]) -> bool:
        return True
