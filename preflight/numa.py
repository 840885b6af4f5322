"""Numatopologies that the plugin numa-aware could not use."""

from preflight.findings import Findings, change
from preflight.survey import Survey
from pyroclast.api.numatopology import NUMATOPOLOGIES
from scheduler.config.parsing import Configuration
from scheduler.devices.numa.reports import ReportError, read_report


def check(survey: Survey, configuration: Configuration) -> Findings:
    if not any(entry.name == "numa-aware" for entry in configuration.plugins):
        return
    for body, topology in survey.each(NUMATOPOLOGIES):
        try:
            read_report(topology)
        except ReportError as error:
            yield change(body, f"its node would get no pod that needs exclusive CPUs: {error}")
