"""All the checks together."""

from preflight import (
    autoscaling,
    claims,
    configuration,
    gpus,
    installation,
    sharding,
    stored,
    version,
    work,
)
from preflight.findings import Finding, merged
from preflight.survey import Survey


def review(survey: Survey) -> list[Finding]:
    areas = (
        version,
        installation,
        sharding,
        configuration,
        stored,
        work,
        gpus,
        claims,
        autoscaling,
    )
    return merged(finding for area in areas for finding in area.check(survey))
