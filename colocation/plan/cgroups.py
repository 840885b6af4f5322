"""What every file of the pods' control groups should hold."""

from colocation.options import Feature
from colocation.plan import cpu, memory
from colocation.plan.settings import Settings

_OFFLINE_CLASS = 2**32 - 1
"""By this openEuler's bandwidth manager knows offline traffic. Our own shaping does not use it."""


def plan(settings: Settings) -> Settings:
    """Fill in `values` and `notices`."""
    cpu.plan(settings)
    memory.plan(settings)
    for pod in settings.pods if settings.manages(Feature.NETWORK_QOS) else ():
        offline = Feature.NETWORK_QOS in settings.on and pod.offline
        settings.put_throughout(pod, "net_cls.classid", _OFFLINE_CLASS if offline else 0)
    return settings
