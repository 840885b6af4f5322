"""The scheduler's configuration: what Pyroclast would refuse, ignore or skip of it."""

from manifests.source.workloads import SCHEDULER_CONFIG_KEY, SCHEDULER_CONFIG_MAP
from preflight import claims, numa, scheduling
from preflight.findings import Findings, blocker, change
from preflight.programs import Program, Role
from preflight.survey import Survey, source_of
from pyroclast.api.meta import Json
from pyroclast.api.storage import CSI_DRIVERS
from scheduler.config.problems import Effect
from scheduler.config.review import review

_OUTCOMES = {
    Effect.REFUSED: "the scheduler would use its default instead: ",
    Effect.IGNORED: "the scheduler would ignore this: ",
}
_SWITCHES_OF_ANY = ("JobOrder", "TaskOrder", "QueueOrder", "Predicate", "NodeOrder")
_SWITCHES_OF_EVICTION = ("Preemptable", "Reclaimable", "Victim")
_SWITCHES_OF_ONE = {"gang": "JobReady", "nodegroup": "Allocatable", "overcommit": "JobEnqueued"}


def check(survey: Survey) -> Findings:
    for program in survey.running(Role.SCHEDULER):
        for body, driver in survey.each(CSI_DRIVERS):
            if driver.spec.storage_capacity and program.flag("csi-storage") != "true":
                yield change(body, "its storage capacity would count in placement")
        if found := survey.file_of(program):
            yield from _place(program, found[0])
            yield from check_text(survey, *found)
        else:
            message = "its configuration is in no ConfigMap, so it was not checked; put it in "
            yield blocker(program.workload, message + SCHEDULER_CONFIG_MAP)


def _place(program: Program, about: Json) -> Findings:
    if source_of(program) != (SCHEDULER_CONFIG_MAP, SCHEDULER_CONFIG_KEY):
        where = f"{SCHEDULER_CONFIG_KEY} in {SCHEDULER_CONFIG_MAP}"
        yield blocker(about, f"the installer reads only {where}; copy it there")


def check_text(survey: Survey, about: Json, text: str) -> Findings:
    reviewed = review(text)
    for problem in reviewed.problems:
        finding = change if problem.effect is Effect.HARMLESS else blocker
        yield finding(about, _OUTCOMES.get(problem.effect, "") + problem.cause)
    if reviewed.having(Effect.REFUSED):
        return
    configuration = reviewed.configuration
    for entry in configuration.plugins:
        heeded = (*_SWITCHES_OF_ANY, *_SWITCHES_OF_EVICTION, _SWITCHES_OF_ONE.get(entry.name))
        for switch, on in sorted(entry.switches.items()):
            if not on and switch not in (*heeded, "Hierarchy"):
                yield change(about, f"{entry.name}: turning {switch} off would have no effect")
    yield from scheduling.check(survey, about, configuration)
    yield from numa.check(survey, configuration)
    yield from claims.check_switch(survey, configuration)
