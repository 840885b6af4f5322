"""The ray plugin's commands make one cluster, which a driver reaches through the head's Service."""

from tests.frameworks.runner import container, example, task

ON_EVERY_NODE = """
import socket, time, ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy as On

try:
    ray.init(address := "ray://ray-squares-head-svc:9001")
except ConnectionAbortedError:  # the head answered, but our own server there did not start
    ray.shutdown()
    ray.init(address)
while len(nodes := ray.nodes()) < 2:
    time.sleep(0.2)
name = ray.remote(lambda: socket.gethostname())
calls = [name.options(scheduling_strategy=On(n["NodeID"], soft=False)).remote() for n in nodes]
print(*sorted(ray.get(calls)))
"""


def test_the_example_squares_numbers(runner):
    (said,) = runner.run("ray", example("ray"), "driver-0")

    assert "[0, 1, 4, 9, 16, 25, 36, 49]" in said


def test_a_worker_joins_a_head_on_other_ports_runs_a_task_and_stops_when_told(runner):
    job = example("ray")
    job["spec"]["plugins"]["ray"] = ["--port=6380", "--dashboardPort=8266", "--clientPort=9001"]
    task(job, "worker")["replicas"] = 1
    for name in ("head", "worker"):  # so the Job's pods go only if Ray hears SIGTERM
        task(job, name)["template"]["spec"]["terminationGracePeriodSeconds"] = 3600
    container(job, "driver").update(command=["python", "-c"], args=[ON_EVERY_NODE])

    (said,) = runner.run("ray", job, "driver-0")

    assert "ray-squares-head-0 ray-squares-worker-0" in said
