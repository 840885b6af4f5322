"""The tasks and Job plugins with which a user's usual command runs on several pods."""

from collections.abc import Callable
from typing import NamedTuple

from pyroclast.api.job import JobAction, JobEvent
from pyroclast.api.job_plugins import MpiArguments, PytorchArguments, RayArguments
from pyroclast.api.meta import Json
from pyroclast.client.spec_pod import CONTAINER, Pods, literal


class Work(NamedTuple):
    job: str
    command: list[str]
    """Made `literal` already."""
    nodes: int
    gpus: int
    """Of each pod. A part of a GPU counts as one."""
    pods: Pods


class Layout(NamedTuple):
    plugins: dict[str, list[str]]
    tasks: list[Json]


_MPI_WORKER = """\
sshd=$(PATH=$PATH:/usr/sbin:/sbin; command -v sshd) || {
  echo "MPI needs an image with sshd, as from the package openssh-server" >&2; exit 127
}
mkdir -p /run/sshd || { echo "MPI needs an image that runs as root" >&2; exit 126; }
# A login does not inherit the container's variables, which the ranks need.
(umask 077; export -p > /run/sshd.env)
exec "$sshd" -De -h /root/.ssh/id_rsa -o StrictModes=no -o PermitRootLogin=prohibit-password \\
  -o LogLevel=ERROR -o 'ForceCommand=. /run/sshd.env 2>/dev/null; eval "$SSH_ORIGINAL_COMMAND"'
"""
_MPI_MASTER = """\
command -v ssh > /dev/null || {
  echo "MPI needs an image with ssh, as from the package openssh-client" >&2; exit 127
}
for host in $(cat /etc/volcano/worker.host); do
  tries=0
  until said=$(ssh -n -o BatchMode=yes -o ConnectTimeout=5 "$host" true 2>&1); do
    [ $((tries += 1)) -lt 120 ] || { echo "cannot log in to $host: $said" >&2; exit 1; }
    sleep 1
  done
done
exec "$@"
"""
_RAY_HEAD = """\
nodes=$1 port=$2; shift 2
said=$(ray start --head --port="$port" --dashboard-host=0.0.0.0 --disable-usage-stats 2>&1) || {
  code=$?; echo "$said" >&2; exit $code
}
"$(command -v python3 || echo python)" - "$nodes" <<'END' || exit
import sys, time, ray
ray.init(logging_level="ERROR", log_to_driver=False)
deadline = time.monotonic() + 1800
while sum(node["Alive"] for node in ray.nodes()) < int(sys.argv[1]):
    if time.monotonic() > deadline:
        sys.exit("Ray's workers have not joined within 30 minutes")
    time.sleep(0.5)
END
exec "$@"
"""


def plain(work: Work) -> Layout:
    """Several pods learn their index and each other's names."""
    plugins: dict[str, list[str]] = {"env": [], "svc": []} if work.nodes > 1 else {}
    return Layout(plugins, [_task("main", work.nodes, work.pods.template(work.command))])


def _pytorch(work: Work) -> Layout:
    """For `python train.py` and `torchrun train.py`, which takes its flags from `PET_` variables.

    The plugin's variables come last in a pod, so only the command can refer to them.
    """
    env: dict[str, object] = {
        "PET_NNODES": work.nodes,
        "PET_NPROC_PER_NODE": max(1, work.gpus),
        "PET_MASTER_ADDR": f"{work.job}-master-0.{work.job}",
        "PET_MASTER_PORT": PytorchArguments().port,
    }
    if work.gpus <= 1:
        env["LOCAL_RANK"] = 0
    command = ["env", "PET_NODE_RANK=$(RANK)", "NODE_RANK=$(RANK)", *work.command]
    tasks = [
        _task(name, replicas, work.pods.template(command, env))
        for name, replicas in (("master", 1), ("worker", work.nodes - 1))
        if replicas
    ]
    return Layout({"pytorch": []}, tasks)


def _tensorflow(work: Work) -> Layout:
    workers = _task("worker", work.nodes, work.pods.template(work.command))
    return Layout({"tensorflow": []}, [workers])


def _mpi(work: Work) -> Layout:
    """A small extra pod runs `mpirun PROGRAM`, which starts a rank for each GPU or worker."""
    hosts, slots = "/etc/volcano/worker.host", max(1, work.gpus)
    env = {
        "OMPI_ALLOW_RUN_AS_ROOT": 1,
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": 1,
        "OMPI_MCA_orte_default_hostfile": hosts,
        "OMPI_MCA_orte_set_default_slots": slots,
        "OMPI_MCA_plm_rsh_args": "-o LogLevel=ERROR",
        "PRTE_MCA_prte_default_hostfile": hosts,
        "PRTE_MCA_prte_set_default_slots": slots,
        "HYDRA_HOST_FILE": hosts,
        "I_MPI_HYDRA_HOST_FILE": hosts,
    }
    launcher = work.pods.template(script(_MPI_MASTER, *work.command), env, launcher=True)
    master = _deciding("master", launcher) | {"dependsOn": {"name": ["worker"]}}
    serving = {"tcpSocket": {"port": MpiArguments().port}, "periodSeconds": 2}
    worker = work.pods.template(
        script(_MPI_WORKER),
        readinessProbe=serving,
        terminationMessagePolicy="FallbackToLogsOnError",
    )
    return Layout({"mpi": []}, [master, _task("worker", work.nodes, worker)])


def _ray(work: Work) -> Layout:
    """The head runs the command once every worker has joined.

    The plugin starts only the workers, since the head has no container of the name it looks for.
    """
    named = RayArguments()
    ports = {"gcs": named.port, "dashboard": named.dashboard_port}
    ports["client-server"] = named.client_port
    head = work.pods.template(
        script(_RAY_HEAD, str(work.nodes), str(named.port), *work.command),
        {"RAY_ADDRESS": "auto"},
        ports=[{"name": name, "containerPort": port} for name, port in ports.items()],
    )
    tasks = [_deciding("head", head)]
    if work.nodes > 1:
        worker = work.pods.template([])
        worker["spec"]["restartPolicy"] = "OnFailure"  # it gives up on a head that starts late
        tasks.append(_task("worker", work.nodes - 1, worker))
    return Layout({"ray": [f"--workerContainer={CONTAINER}"]}, tasks)


def script(text: str, *arguments: str) -> list[str]:
    """The arguments reach the script as `$@`, so the shell never interprets them."""
    return ["sh", "-c", literal(text), "pyroclast", *arguments]


def _task(name: str, replicas: int, template: Json) -> Json:
    return {"name": name, "replicas": replicas, "template": template}


def _deciding(name: str, template: Json) -> Json:
    """A task of one pod, whose success ends the pods that serve it."""
    policy = {"event": JobEvent.TASK_COMPLETED.value, "action": JobAction.COMPLETE_JOB.value}
    return _task(name, 1, template) | {"policies": [policy]}


LAYOUTS: dict[str, Callable[[Work], Layout]] = {
    "pytorch": _pytorch,
    "mpi": _mpi,
    "ray": _ray,
    "tensorflow": _tensorflow,
}
