"""Copies failures from Jobs' histories to their Nodes, where they outlast the Jobs.

A history is written exactly once for each run, and a run has the same ID whenever it is read. So
after a restart all Jobs are simply read again.
"""

import logging
import time
from collections import defaultdict
from itertools import islice

from prometheus_client import REGISTRY

from controllers.hardware import evidence, plan
from controllers.hardware.evidence import Finding
from controllers.hardware.metrics import HardwareCollector
from controllers.hardware.settings import CONFIG_KEY, Rule, RuleError, read_rule
from controllers.hardware.suspicion import Record
from controllers.hypernode.settings import CONFIG_MAP
from controllers.job.blame import may_have_failed
from pyroclast.api.attempts import HISTORY_KEY
from pyroclast.api.cordons import gpu_cordons, quarantine_of
from pyroclast.api.core import CONFIG_MAPS, NODES, Data, Node
from pyroclast.api.job import JOBS, Job
from pyroclast.api.known_keys import stray_node_keys
from pyroclast.api.node_failures import FAILURES, read_failures, write_failures
from pyroclast.gpus.registered import registered_ids
from pyroclast.kube.workqueue import WorkQueue
from pyroclast.process.runtime import Runtime

log = logging.getLogger(__name__)

_FEW = 3
_GATHER = 1.0
"""A gang's pods end at about the same time, and one write should have all of a node's failures."""
_JUDGE_AFTER = 2.0
"""By then, failures of the same work on other nodes have been stored too."""


class HardwareController:
    def __init__(self, runtime: Runtime) -> None:
        self._client = runtime.client
        self._events = runtime.events
        self._counting = WorkQueue("node-failures")
        self._judging = WorkQueue("quarantine")
        self._rule: Rule | None = None
        self._record = Record()
        self._unstored: defaultdict[str, dict[str, Finding]] = defaultdict(dict)
        """By node and ID."""
        self._nodes = runtime.informer(NODES)
        self._nodes.subscribe(self._node_changed)
        self._jobs = runtime.informer(JOBS)
        self._jobs.subscribe(self._job_changed)
        runtime.informer(
            CONFIG_MAPS,
            runtime.options.lease_namespace,
            fieldSelector=f"metadata.name={CONFIG_MAP}",
        ).subscribe(self._config_changed)
        REGISTRY.register(HardwareCollector(self._nodes.objects))

    async def count(self) -> None:
        await self._counting.run(self._store_failures, workers=4)

    async def judge(self) -> None:
        """One node at a time, so that the limit on quarantines holds."""
        await self._judging.run(self._judge)

    def _config_changed(self, old: Data | None, new: Data | None) -> None:
        try:
            self._rule = read_rule(new.data.get(CONFIG_KEY, "") if new else "")
        except RuleError as error:
            message = f"{CONFIG_KEY}: {error}. The last good rule, if any, stays in force."
            log.warning("quarantine configuration", extra={"cause": str(error)})
            self._events.warning(CONFIG_MAPS, new or Data(), "ConfigurationRefused", message)
            return
        if self._rule:
            for job in self._jobs.objects.values():
                self._note_successes(job)
            for name in self._record.failures:
                self._judging.add_after(name, _JUDGE_AFTER)

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if new and not (old and _keys(old) == _keys(new)):
            for field, why in islice(stray_node_keys(new.metadata), _FEW):
                self._events.warning(NODES, new, "SettingIgnored", f"{field} {why}")
        if (node := new or old) and _failures_text(old) != _failures_text(new):
            self._record.set_failures(node.key, read_failures(new, time.time()) if new else [])
            if self._rule:
                self._judging.add_after(node.key, _JUDGE_AFTER)

    def _job_changed(self, old: Job | None, new: Job | None) -> None:
        if new is None or _history_text(old) == _history_text(new):
            return
        if self._rule:
            self._note_successes(new)
        if may_have_failed(new.status):
            for finding in set(evidence.findings(new)) - set(evidence.findings(old) if old else ()):
                self._unstored[finding.node][finding.failure.id] = finding
                self._counting.add_after(finding.node, _GATHER)

    def _note_successes(self, job: Job) -> None:
        for success in evidence.successes(job):
            for name in self._record.add_success(success):
                self._judging.add_after(name, _JUDGE_AFTER)

    async def _store_failures(self, name: str) -> None:
        findings, now = dict(self._unstored[name]), time.time()
        if node := self._nodes.get(name):
            failures = plan.with_findings(node, findings.values(), now)
            if failures != read_failures(node, now):
                await self._annotate(node, {FAILURES: write_failures(failures)})
        left = self._unstored.pop(name)
        if newer := {key: each for key, each in left.items() if findings.get(key) != each}:
            self._unstored[name] = newer

    async def _judge(self, name: str) -> None:
        node, rule, now = self._nodes.get(name), self._rule, time.time()
        if node is None or rule is None or quarantine_of(node) is not None:
            return
        gpus, out_of_use = registered_ids(node), gpu_cordons(node)
        suspect = self._record.suspect(name, gpus, rule, now)
        if suspect and not (suspect.gpus and out_of_use.keys() >= set(suspect.gpus)):
            steps = plan.quarantine(node, suspect, self._nodes.objects.values(), rule, now)
            if steps.annotations:
                await self._annotate(node, steps.annotations)
            self._events.warning(NODES, node, steps.reason, steps.message)

    async def _annotate(self, node: Node, annotations: dict[str, str | None]) -> None:
        """It goes through the status, as kubelet's do. That right cannot change a Node's spec."""
        body = {"metadata": {"annotations": annotations}}
        stored = await self._client.patch(NODES, node, body, sub="status", unchanged=True)
        self._nodes.remember(stored)


def _keys(node: Node) -> object:
    return node.metadata.annotations.keys(), node.metadata.labels.keys()


def _failures_text(node: Node | None) -> str | None:
    return node.metadata.annotations.get(FAILURES) if node else None


def _history_text(job: Job | None) -> str | None:
    return job.status.controlled_resources.get(HISTORY_KEY) if job else None


def register(runtime: Runtime) -> None:
    controller = HardwareController(runtime)
    runtime.add_worker(controller.count)
    runtime.add_worker(controller.judge)
