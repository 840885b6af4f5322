import json

import yaml

from pyroclast.api.job import JOBS
from pyroclast.client.waiting import Wait
from tests.e2e.harness import builders, versions
from tests.e2e.harness.accounts import token_of

VOLCANO_COLUMNS = (
    "Name Creation Phase JobType Replicas Min Pending Running Succeeded Failed Unknown RetryCount"
)


def test_a_job_from_flags_through_its_life(cluster, call):
    cluster.add_node()
    here = f"-n={cluster.namespace}"
    ran = call(f"vcctl job run -N one {here} -r 2 -m 2 -R cpu=250m -L '' -c 'sh -c \"echo a\"'")
    assert (ran.out, ran.err) == ("run job one successfully\n", "")
    assert call("pyroclast job wait one --for running --timeout 1m").out == "job one is Running\n"

    (container,) = cluster.raw(JOBS, "one")["spec"]["tasks"][0]["template"]["spec"]["containers"]
    assert container["command"] == ["sh", "-c", "echo a"]
    assert container["resources"]["requests"] == {"cpu": "250m"}
    (row,) = call(f"vcctl job list {here}").rows
    assert " ".join(row) == VOLCANO_COLUMNS
    assert " ".join(list(row.values())[2:]) == "Running Batch 2 2 0 2 0 0 0 0"
    pods = call("pyroclast pod list -j one -q default -o wide").rows
    assert [(pod["Name"], pod["Ready"], pod["Status"], pod["Node"]) for pod in pods] == [
        (f"one-default0-{index}", "1/1", "Running", "node-0") for index in (0, 1)
    ]
    assert "keeps no logs" in call("pyroclast job logs one -i 0", check=False).error
    assert "not in the queue" in call("pyroclast pod list -j one -q other", check=False).error

    call(f"vcctl job suspend -N one {here}")
    assert call("pyroclast job wait one --timeout 1m", check=False).code == 3
    cluster.eventually(lambda: "CommandIssued" in call(f"vcctl job view -N one {here}").out)
    assert "\n    Phase:\tAborted\n" in call("pyroclast job view one").out
    assert "\n  Attempt 1: it was suspended.\n" in call("pyroclast job view one").out
    assert "ttempt" not in call(f"vcctl job view -N one {here}").out
    call(f"vcctl job resume -N one {here}")
    call("pyroclast job wait one --for Running --timeout 1m")

    assert call(f"vcctl job delete -N one {here}").out == "delete job one successfully\n"
    for verb in ("view", "delete", "suspend", "logs", "wait"):
        error = call(f"pyroclast job {verb} one", check=False).error
        assert error == f'jobs.batch.volcano.sh "one" not found in namespace {cluster.namespace}'


def test_files_filters_and_whole_objects(cluster, call, tmp_path):
    cluster.add_queue("other")
    first = builders.job("first", builders.task(hostUsers=False), annotations={"due": "2026-01-02"})
    jobs = [first, builders.job("refused", queue="absent"), builders.job("second", queue="other")]
    jobs[2]["spec"]["minAvailble"] = 1
    text = yaml.safe_dump_all(jobs).replace("'2026-01-02'", "2026-01-02")
    (tmp_path / "jobs").write_text(text, encoding="utf-16", newline="\r\n")

    ran = call(f"pyroclast job run -f {tmp_path}/jobs", check=False)
    assert (ran.code, ran.out) == (255, "run job first successfully\nrun job second successfully\n")
    refusal, *warnings = ran.err.splitlines()
    assert refusal.startswith("Error: refused: ")
    assert "absent" in refusal
    warns = versions.has(cluster.sandbox, "field validation")
    assert warnings == (['Warning: unknown field "spec.minAvailble"'] if warns else [])

    def listed(line):
        return [job["metadata"]["name"] for job in json.loads(call(f"{line} -o json").out)["items"]]

    assert listed("pyroclast job list") == ["first", "second"]
    assert listed("pyroclast job list -q other") == ["second"]
    assert listed("pyroclast job list --selector irs -S volcano") == ["first"]
    assert listed("pyroclast job list -S another") == []
    assert call("vcctl job list").out == "No resources found\n", "vcctl ignores the context"
    everywhere = call("vcctl job list --all-namespaces=true").rows
    assert (cluster.namespace, "first") in [(row["Namespace"], row["Name"]) for row in everywhere]

    exported = call("pyroclast job view first -o yaml").out
    assert yaml.safe_load(exported)["spec"] == cluster.raw(JOBS, "first")["spec"]
    assert yaml.safe_load(exported)["metadata"]["annotations"]["due"] == "2026-01-02"
    call("pyroclast job delete first")
    call("pyroclast job run -f - --dry-run", stdin=exported.encode())
    assert cluster.get(JOBS, "first") is None
    again = call("pyroclast job run -f - -q other -o json", stdin=exported.encode())
    assert json.loads(again.out)["spec"] == yaml.safe_load(exported)["spec"] | {"queue": "other"}


def test_wait_tells_the_outcome(cluster, call, background, monkeypatch):
    cluster.add_node()
    cluster.create(builders.job("brief", ttlSecondsAfterFinished=0))
    cluster.create(builders.job("kept"))
    for timeout in ("0", "200ms"):
        result = call(f"pyroclast job wait kept --timeout {timeout}", check=False)
        assert (result.code, result.out.startswith("job kept is still ")) == (124, True)

    seen, see = [], Wait.see
    monkeypatch.setattr(Wait, "see", lambda wait, job: (seen.append(job), see(wait, job)))

    def watching(name):
        """The first look is a plain read; any later one comes from the watch."""
        seen.clear()
        waiting = background(call, f"pyroclast job wait {name} --timeout 2m", check=False)
        cluster.eventually(lambda: len(seen) > 1)
        return waiting

    waiting = watching("brief")
    cluster.finish("brief-main-0", exit_code=1)
    assert waiting.result().code == 1

    waiting = watching("kept")
    cluster.client.delete(JOBS, cluster.get(JOBS, "kept"))
    assert (waiting.result().code, waiting.result().out) == (4, "job kept was deleted\n")


def test_wait_says_so_when_it_may_not_watch(cluster, call, tmp_path):
    cluster.create(builders.job("j"))
    cluster.kubectl("create", "role", "get", "--verb=get,list", "--resource=jobs.batch.volcano.sh")
    account = f"--serviceaccount={cluster.namespace}:default"
    cluster.kubectl("create", "rolebinding", "get", "--role=get", account)
    config = json.loads((tmp_path / "kubeconfig").read_text())
    for user in config["users"]:
        user["user"] = {"token": token_of(cluster.sandbox, cluster.namespace)}
    (tmp_path / "kubeconfig").write_text(json.dumps(config))
    cluster.eventually(
        lambda: "cannot watch" in call("pyroclast job wait j --timeout 1m", check=False).error
    )


def test_the_one_word_commands(cluster, call, monkeypatch):
    monkeypatch.setenv("VOLCANO_DEFAULT_IMAGE", "alpine")
    monkeypatch.setenv("VOLCANO_DEFAULT_JOB_NAMESPACE", cluster.namespace)
    job = f"-n short -N {cluster.namespace}"
    assert call("vsub -n short -c 'sleep 5'").out == "run job short successfully\n"
    assert "Image:\talpine\n" in call(f"vjobs {job}").out
    assert [row["Name"] for row in call(f"vjobs -N {cluster.namespace}").rows] == ["short"]
    (queue,) = call("vqueues -n default").rows
    assert " ".join(queue) == "Name Weight State Inqueue Pending Running Unknown"
    call(f"vsuspend {job}")
    cluster.await_phase(JOBS, "short", "Aborted")
    call(f"vresume {job}")
    cluster.await_phase(JOBS, "short", "Pending")
    assert call(f"vcancel {job}").out == "cancel job short successfully\n"
    assert cluster.get(JOBS, "short") is None


def test_completion_offers_the_clusters_names(cluster, call, monkeypatch):
    cluster.create(builders.job("alpha"))
    cluster.create(builders.job("beta"))

    def offers(line):
        program, *words = line.split(" ")
        with monkeypatch.context() as shell:
            shell.setenv(f"_{program.upper()}_COMPLETE", "complete_bash")
            shell.setenv("COMP_WORDS", line)
            shell.setenv("COMP_CWORD", str(len(words)))
            return call(program).out.split()

    assert offers("pyroclast job wait ") == ["alpha", "beta"]
    assert offers(f"vcctl job view -n {cluster.namespace} -N al") == ["alpha"]
    assert offers("pyroclast job list -q def") == ["default"]
    assert offers("pyroclast job view -k /absent ") == []


def test_a_request_or_a_limit_alone_is_accepted(cluster, call):
    for flags in ("-R cpu=4", "-R memory=8Gi,nvidia.com/gpu=1", "-L cpu=100m,memory=50Mi"):
        done = call(f"pyroclast job run -N alone -n {cluster.namespace} --dry-run {flags}")
        assert done.out == "job alone is valid (dry run)\n", done.err


def test_every_way_to_submit_passes_on_a_warning_of_a_gpu_slip(cluster, call, tmp_path):
    limits = "volcano.sh/vgpu-mem=1,volcano.sh/vgpu-memory=4Gi"
    slips = builders.task(limits=dict(each.split("=") for each in limits.split(",")))
    body = builders.job("filed", slips)
    kind = {"apiVersion": "flow.volcano.sh/v1alpha1", "kind": "JobTemplate"}
    (tmp_path / "job").write_text(json.dumps(body))
    (tmp_path / "template").write_text(json.dumps(body | kind))

    for line in (
        f"pyroclast job run -N flags -L {limits}",
        f"pyroclast job run -f {tmp_path}/job --dry-run",
        f"vcctl job run -f {tmp_path}/job -n {cluster.namespace}",
        f"vsub -n short -N {cluster.namespace} -L {limits}",
        f"pyroclast jobtemplate create -f {tmp_path}/template",
    ):
        name, unit = call(line).err.splitlines()
        assert name.endswith("did you mean 'volcano.sh/vgpu-memory'?")
        assert unit.startswith("Warning: spec.tasks[0].template.spec.containers[0].resources.")
        assert unit.endswith("did you mean 4096?")
