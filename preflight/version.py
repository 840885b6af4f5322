"""Whether the cluster's version of Kubernetes is new enough."""

import re

from preflight.findings import Finding, Findings, Severity
from preflight.survey import Survey

_OLDEST = 23


def check(survey: Survey) -> Findings:
    if (found := re.match(r"v1\.(\d+)", survey.version)) and int(found[1]) < _OLDEST:
        message = f"Pyroclast needs Kubernetes 1.{_OLDEST} or later"
        yield Finding(Severity.BLOCKER, message, (f"Kubernetes {survey.version}",))
