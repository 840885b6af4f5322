"""There are no nodes here, so each Job waits until a Command ends it."""

from pyroclast.api.command import COMMANDS
from pyroclast.api.cronjob import CRON_JOBS, SCHEDULED_TIMESTAMP
from pyroclast.api.job import JOBS
from pyroclast.api.jobflow import JOB_FLOWS, JOB_TEMPLATES
from tests.e2e.harness.builders import job


def end(cluster, name, action="CompleteJob"):
    target = JOBS.owner_reference(cluster.eventually(lambda: cluster.get(JOBS, name)))
    command = {"metadata": {"generateName": "end-"}, "action": action, "target": target}
    cluster.create(command, COMMANDS)


def reasons(cluster, name):
    return {event.reason for event in cluster.events(name)}


def add_template(cluster, name, **spec):
    cluster.create({"metadata": {"name": name}, "spec": job(name, **spec)["spec"]}, JOB_TEMPLATES)


def test_a_cronjob_runs_once_at_a_time_across_a_restart_and_trims_its_history(cluster):
    spec = {
        "schedule": "@every 1s",
        "timeZone": "Asia/Kolkata",
        "concurrencyPolicy": "Forbid",
        "successfulJobsHistoryLimit": 0,
        "jobTemplate": {"metadata": {"labels": {"app": "tick"}}, "spec": job("")["spec"]},
    }
    cron_job = cluster.create({"metadata": {"name": "tick"}, "spec": spec}, CRON_JOBS)

    def status():
        return cluster.get(CRON_JOBS, "tick").status

    (first,) = cluster.eventually(lambda: status().active)
    metadata = cluster.get(JOBS, first.name).metadata
    assert metadata.labels == {"app": "tick"}
    assert metadata.annotations[SCHEDULED_TIMESTAMP].endswith("+05:30")

    cluster.stop("controllers")  # as if it had died between the create and the status write
    cluster.client.patch(CRON_JOBS, cron_job, {"status": None}, sub="status")
    cluster.restart("controllers")
    cluster.eventually(lambda: status().active, [first])
    cluster.eventually(lambda: "JobAlreadyActive" in reasons(cluster, "tick"))
    assert list(cluster.phases(JOBS)) == [first.name]

    end(cluster, first.name)
    cluster.eventually(lambda: status().last_successful_time and not cluster.get(JOBS, first.name))
    cluster.eventually(lambda: [each.name > first.name for each in status().active], [True])


def test_a_flow_runs_in_order_and_remembers_jobs_that_are_gone(cluster):
    add_template(cluster, "fetch", ttlSecondsAfterFinished=0)
    patch = {"jobSpec": {"tasks": [{"name": "main", "replicas": 2}]}}
    steps = [
        {"name": "fetch"},
        {"name": "fit", "dependsOn": {"targets": ["fetch"]}, "patch": patch},
    ]
    spec = {"flows": steps, "jobRetainPolicy": "delete"}
    cluster.create({"metadata": {"name": "f"}, "spec": spec}, JOB_FLOWS)
    cluster.eventually(lambda: cluster.get(JOB_TEMPLATES, "fetch").status.job_depends_on_list)
    assert list(cluster.phases(JOBS)) == ["f-fetch"]

    end(cluster, "f-fetch")
    cluster.eventually(lambda: "TemplateMissing" in reasons(cluster, "f"))
    cluster.eventually(lambda: cluster.phases(JOBS), {})
    add_template(cluster, "fit", maxRetry=7)
    fit = cluster.eventually(lambda: cluster.get(JOBS, "f-fit")).spec
    assert (fit.total_replicas, fit.min_available, fit.max_retry) == (2, 2, 7)

    end(cluster, "f-fit")
    cluster.eventually(lambda: cluster.get(JOB_FLOWS, "f").status.state.phase, "Succeed")
    cluster.eventually(lambda: cluster.phases(JOBS), {})
    assert cluster.get(JOB_FLOWS, "f").status.completed_jobs == ["f-fetch", "f-fit"]
    counted = f'volcano_jobflow_succeed_phase_count{{jobflow_namespace="{cluster.namespace}"}} 1.0'
    cluster.eventually(lambda: counted in cluster.metrics("controllers"))


def test_a_refused_step_is_reported_and_a_deleted_flow_holds_no_job(cluster):
    add_template(cluster, "lost", queue="nowhere")
    add_template(cluster, "held", ttlSecondsAfterFinished=60)
    spec = {"flows": [{"name": "lost"}, {"name": "held"}]}
    flow = cluster.create({"metadata": {"name": "f"}, "spec": spec}, JOB_FLOWS)
    held = cluster.eventually(lambda: cluster.get(JOBS, "f-held"))
    cluster.eventually(lambda: any("nowhere" in event.message for event in cluster.events("f")))
    cluster.client.delete(JOB_FLOWS, flow)
    cluster.client.delete(JOBS, held)
    cluster.eventually(lambda: cluster.phases(JOBS), {})
