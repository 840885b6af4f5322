"""The extender's arguments."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum

from scheduler.config.arguments import Arguments
from scheduler.config.metrics import is_a_url
from scheduler.config.parsing import URL_PREFIX
from scheduler.config.problems import Effect
from scheduler.engine.state.work import PodGroupInfo, PodInfo
from scheduler.plugins.keep_pending import asks_for


class Verb(StrEnum):
    SESSION_OPEN = "onSessionOpen"
    SESSION_CLOSE = "onSessionClose"
    PREDICATE = "predicate"
    PRIORITIZE = "prioritize"
    PREEMPTABLE = "preemptable"
    RECLAIMABLE = "reclaimable"
    JOB_ENQUEUEABLE = "jobEnqueueable"
    JOB_ENQUEUED = "jobEnqueued"
    QUEUE_OVERUSED = "queueOverused"
    JOB_READY = "jobReady"
    ALLOCATE = "allocateFunc"
    DEALLOCATE = "deallocateFunc"


_SWITCHES = {
    Verb.PREDICATE: "Predicate",
    Verb.PRIORITIZE: "NodeOrder",
    Verb.PREEMPTABLE: "Preemptable",
    Verb.RECLAIMABLE: "Reclaimable",
    Verb.JOB_ENQUEUEABLE: "JobEnqueued",
    Verb.JOB_ENQUEUED: "JobEnqueued",
    Verb.QUEUE_OVERUSED: "Overused",
    Verb.JOB_READY: "JobReady",
}


@dataclass(frozen=True)
class Settings:
    prefix: str
    """Empty if the argument is no URL. Every call then fails."""
    paths: dict[Verb, str]
    """The verbs that are set, and not switched off."""
    timeout: float
    ignorable: bool
    resources: list[str]
    manages: Callable[[PodInfo], bool]

    def manages_group(self, group: PodGroupInfo) -> bool:
        if not self.resources or not group.min_resources.keys().isdisjoint(self.resources):
            return True
        return any(map(self.manages, group.members.values()))

    def lets_pass(self, passes: bool | str) -> bool:
        """Whether a pod goes on after a call about it. Text is why that call failed."""
        return self.ignorable if isinstance(passes, str) else passes

    def must_wait(self, group: PodGroupInfo) -> bool:
        """Whether a call that fails holds the group back."""
        return not self.ignorable and self.manages_group(group)


def read_settings(arguments: Arguments) -> Settings:
    given = {verb: arguments.text(f"extender.{verb}Verb") for verb in Verb}
    paths = {
        v: path for v, path in given.items() if path and arguments.switch(_SWITCHES.get(v, ""))
    }
    prefix = arguments.text(URL_PREFIX).rstrip("/")
    if paths and not is_a_url(prefix):
        cause = "must be a URL such as http://extender:8713; until it is, every call fails"
        arguments.warn(URL_PREFIX, cause, Effect.UNSUPPORTED)
        prefix = ""
    resources = arguments.read("extender.managedResources", list[str], [])
    return Settings(
        prefix,
        paths,
        arguments.duration("extender.httpTimeout", 1),
        arguments.flag("extender.ignorable", False),
        resources,
        asks_for(resources) if resources else lambda _: True,
    )
