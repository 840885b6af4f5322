"""Work in every state, on a node and in queues of its own, for one system to hand to the other."""

from pyroclast.api.job import JOBS
from pyroclast.api.jobflow import JOB_FLOWS
from pyroclast.api.meta import Object, Resource
from pyroclast.api.podgroup import POD_GROUPS
from pyroclast.api.queue import QUEUES
from tests.cli.invoke import invoke
from tests.e2e.harness.builders import job, pod, pod_group, task, template, vgpu

DEPLOYMENTS = Resource("apps/v1", "Deployment", "deployments", Object)
VOLUMES = Resource("v1", "PersistentVolume", "persistentvolumes", Object, namespaced=False)
RESTART = [{"event": "PodEvicted", "action": "RestartJob"}]
SPACE = {"accessModes": ["ReadWriteOnce"], "storageClassName": ""}

PHASES = {
    "cards": "Running",
    "hog": "Running",
    "mpi": "Running",
    "restarted": "Running",
    "mixed": "Running",
    "flow-first": "Running",
    "finished": "Completed",
    "suspended": "Aborted",
    "needs-cards": "Pending",
    "needs-quota": "Pending",
}


class Workload:
    def __init__(self, cluster):
        self.cluster = cluster
        self.name = cluster.namespace
        self._here = {"cpu": "100m", "nodeSelector": {"pool": self.name}}

    def start(self):
        cluster = self.cluster
        cluster.add_node(self.name, cards=2, labels={"pool": self.name})
        cluster.client.create(
            QUEUES, {"metadata": {"name": self.name}, "spec": {"capability": {"cpu": "2"}}}
        )
        cluster.eventually(lambda: cluster.get(QUEUES, self.name).status.state, "Open")
        self._start_jobs()
        cluster.await_phase(JOBS, "cards", "Running")  # or Volcano may swap slices of two sizes
        self._start_others()
        running = [name for name, phase in PHASES.items() if phase == "Running"]
        for name in (*running, "suspended"):
            cluster.await_phase(JOBS, name, "Running")
        self._stir()
        cluster.create(job("needs-cards", self._task(2, limits=vgpu(9000))))
        cluster.create(job("needs-quota", self._task(cpu=1), queue=self.name))
        cluster.eventually(lambda: len(cluster.pods("needs-cards")), 2)
        cluster.eventually(lambda: cluster.group_of("needs-quota"))
        cluster.eventually(lambda: cluster.phases(JOBS), PHASES)
        cluster.eventually(lambda: cluster.pods("over-quick"), [])
        cluster.eventually(lambda: list(cluster.phases().values()).count("Running"), 13)

    def _task(self, replicas=1, name="main", **options):
        return task(name, replicas, **self._here | options)

    def _start_jobs(self):
        cluster = self.cluster
        size = {"storage": "1Gi"}
        volume = {**SPACE, "capacity": size, "hostPath": {"path": "/data"}}
        cluster.client.create(VOLUMES, {"metadata": {"name": self.name}, "spec": volume})
        claim = {"mountPath": "/data", "volumeClaim": {**SPACE, "resources": {"requests": size}}}
        for body in (
            job("cards", self._task(2, limits=vgpu(10000, cores=30)), policies=RESTART),
            job("hog", self._task(cpu=2), queue=self.name, runningEstimate="1h"),
            job(
                "mpi",
                self._task(name="master"),
                self._task(2, name="worker"),
                plugins={"svc": [], "ssh": [], "env": []},
                volumes=[claim],
                policies=RESTART,
                labels={"team": "a"},
                annotations={"example.com/owner": "a"},
            ),
            job("restarted", self._task(), policies=RESTART),
            job("mixed", self._task(3), minAvailable=1),
            job("finished", self._task(run_for="0s")),
            job("suspended", self._task()),
        ):
            cluster.create(body)

    def _start_others(self):
        cluster = self.cluster
        labels = {"app": "server"}
        pods = template(
            **self._here,
            labels=labels,
            schedulerName="volcano",
            restartPolicy="Always",
            limits=vgpu(1000),
        )
        spec = {"replicas": 2, "selector": {"matchLabels": labels}, "template": pods}
        cluster.create({"metadata": {"name": "server"}, "spec": spec}, DEPLOYMENTS)
        cluster.create(pod_group("by-hand", 2))
        for number in range(2):
            cluster.create(pod(f"by-hand-{number}", group="by-hand", **self._here))
        self._create("flow", "JobTemplate", "first", job("", self._task())["spec"])
        self._create("flow", "JobTemplate", "quick", job("", self._task(run_for="0s"))["spec"])
        steps = [{"name": "first"}, {"name": "quick", "dependsOn": {"targets": ["first"]}}]
        self._create("flow", "JobFlow", "flow", {"flows": steps, "jobRetainPolicy": "retain"})
        self._create(
            "flow", "JobFlow", "over", {"flows": [{"name": "quick"}], "jobRetainPolicy": "delete"}
        )
        yearly = {"schedule": "0 0 29 2 *", "jobTemplate": {"spec": job("", self._task())["spec"]}}
        self._create("batch", "CronJob", "rare", yearly)
        members = [{"type": "Node", "selector": {"exactMatch": {"name": self.name}}}]
        self._create("topology", "HyperNode", self.name, {"tier": 1, "members": members})

    def _create(self, group, kind, name, spec):
        head = {"apiVersion": f"{group}.volcano.sh/v1alpha1", "kind": kind}
        self.cluster.create({**head, "metadata": {"name": name}, "spec": spec})

    def _stir(self):
        cluster = self.cluster
        cluster.finish("mixed-main-1")
        cluster.finish("mixed-main-2", exit_code=1)
        self.command("suspend", "suspended")
        self.restart("restarted")
        cluster.eventually(lambda: cluster.get(JOB_FLOWS, "over").status.state.phase, "Succeed")

    def command(self, verb, name):
        where = ("-n", self.name, "-k", self.cluster.sandbox.kubeconfig)
        done = invoke("pyroclast", "job", verb, name, *where)
        assert done.code == 0, done.err

    def restart(self, name):
        """By Commands: Volcano's own `RestartJob` after an eviction can stay Restarting."""
        self.command("suspend", name)
        self.cluster.await_phase(JOBS, name, "Aborted")
        self.command("resume", name)
        self.cluster.await_phase(JOBS, name, "Running")

    def prove_that_work_is_served(self):
        """A new vGPU Job runs to its end, so both controllers and scheduler have caught up."""
        cluster = self.cluster
        cluster.create(job("newcomer", self._task(limits=vgpu(2000), run_for="3s")))
        cluster.await_phase(JOBS, "newcomer", "Completed")
        cluster.eventually(lambda: cluster.phases(POD_GROUPS)["by-hand"], "Running")
