"""Explains whatever a user names: a Job, a PodGroup, a pod, a group's owner or a CronJob."""

from pyroclast.api.cronjob import CRON_JOBS, CronJob
from pyroclast.api.job import Job
from pyroclast.api.meta import Resource, rfc3339
from pyroclast.api.questions import Answer
from pyroclast.client import objects
from pyroclast.client.ancestors import subjects_under
from pyroclast.client.cluster import Cluster
from pyroclast.client.explaining import Explanation, sentences
from pyroclast.client.finder import Finder, is_kind, kind_and_name
from pyroclast.client.podless import explain_podless, explain_stopped_owner
from pyroclast.client.reasons import Findings, look_into
from pyroclast.client.trials import missing_trial

_CRON_KINDS = (CRON_JOBS, Resource("batch/v1", "CronJob", "cronjobs", CronJob, short_names=("cj",)))
Found = tuple[Findings, list[Job | None]]
"""The explanations, and for each the Job that it is about."""


def explain_named(cluster: Cluster, namespace: str, text: str) -> Found:
    """From `NAME` or `KIND/NAME`; or `NAMESPACE/NAME`, which is how answers name their subjects."""
    kind, name = kind_and_name(text)
    finder = Finder(cluster, namespace)
    for wanted in ([kind, ""] if kind == namespace else [kind]) if name else ():
        if subjects := finder.subjects(wanted, name):
            if stopped := explain_stopped_owner(cluster, subjects[0]):
                return Findings(Answer(), [stopped]), [None]
            return look_into(cluster, finder, subjects), [subject.job for subject in subjects]
        if cron := _cron_job(cluster, namespace, wanted, name):
            return cron
        if subjects := subjects_under(cluster, namespace, wanted, name):
            return look_into(cluster, finder, subjects), [None] * len(subjects)
        if not finder.refusal and (podless := explain_podless(cluster, namespace, wanted, name)):
            return Findings(Answer(), [podless]), [None]
    missing = f"no Job, PodGroup, pod or owner of a PodGroup is named {text[:300]!r} in {namespace}"
    hint = " (write KIND/NAME, and give a namespace with -n)" if "/" in text else ""
    trial = missing_trial(cluster, namespace, name)
    raise finder.refusal or trial or objects.not_found(missing + hint)


def _cron_job(cluster: Cluster, namespace: str, kind: str, name: str) -> Found | None:
    """Volcano's or Kubernetes' own, followed by its Jobs that have not finished."""
    finder = Finder(cluster, namespace)
    for resource in _CRON_KINDS:
        wanted = is_kind(kind, resource.api_version, resource.kind, *resource.short_names)
        if wanted and (cron := finder.get(resource, name)):
            subjects = [
                subject
                for job in cron.status.active
                for subject in finder.subjects(f"job.{resource.group}", job.name)
            ]
            answer, explanations = look_into(cluster, finder, subjects)
            findings = Findings(answer, [_about_cron_job(cron), *explanations])
            return findings, [None, *(subject.job for subject in subjects)]
    return None


def _about_cron_job(cron: CronJob) -> Explanation:
    title, spec, last = f"CronJob {cron.key}", cron.spec, cron.status.last_schedule_time
    active = len(cron.status.active)
    text = sentences(
        f"Its schedule is `{spec.schedule}`" + (f", in {spec.time_zone}" if spec.time_zone else ""),
        f"It was last due at {rfc3339(last.timestamp())}" if last else "It has not run yet",
        "It starts no Job while one is active (concurrencyPolicy: Forbid)"
        if active and spec.concurrency_policy == "Forbid"
        else "",
    )
    if spec.suspend:
        return Explanation(title, "is suspended", "", text, "set its spec.suspend to false.")
    state = f"has {active} active Job{'s' * (active > 1)}" if active else "waits for its next run"
    return Explanation(title, state, explanation=text)
