"""Running Helm and its kind, and reading what they print."""

import json
import subprocess

import yaml

from manifests import CHART
from sandbox import programs


def run(tool, *arguments, stdin=""):
    command = [programs.tool(tool), *arguments]
    done = subprocess.run(command, input=stdin, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def by_name(text):
    """The objects in a YAML text, by `Kind/name`."""
    objects = filter(None, yaml.load_all(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)))
    return {f"{each['kind']}/{each['metadata']['name']}": each for each in objects}


def rendered(*flags, namespace="volcano-system", chart=CHART, **values):
    arguments = ("template", "volcano", chart, "-n", namespace, "--values=-", *flags)
    return by_name(run("helm", *arguments, stdin=json.dumps(values)))


def pod_of(workload):
    return workload["spec"].get("jobTemplate", workload)["spec"]["template"]["spec"]


def images(objects):
    workloads = (
        each for each in objects.values() if each["kind"] in ("Deployment", "Job", "CronJob")
    )
    return {pod_of(each)["containers"][0]["image"] for each in workloads}
