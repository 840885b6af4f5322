"""What preflight says of shards, queue gates and the agent scheduler."""

import pytest

from manifests.source.agent_scheduler import CONFIGURATION
from tests.preflight import volcano
from tests.preflight.test_review import found, says

HARD = "--scheduler-sharding-mode=hard"
GATE = "--feature-gates=SchedulingGatesQueueAdmission=true"


@pytest.mark.parametrize(
    ("flags", "wanted"),
    [
        ({"scheduler": ["--scheduler-sharding-mode=none", "--scheduler-sharding-name=a"]}, []),
        ({"controllers": ["--controllers=*,-sharding-controller", "--sharding-configmap=a"]}, []),
        ({"scheduler": [HARD]}, [f"blocker...{HARD} is not in the installer"]),
        (
            {"scheduler": [HARD, "--scheduler-name=gpu"]},
            ["blocker...-name=gpu is not", f"blocker...{HARD} --scheduler-sharding-name=volcano"],
        ),
        ({"admission": [GATE]}, [f"blocker...volcano-admission: {GATE} is not in the installer"]),
        (
            {
                "controllers": [
                    "--controllers=*",
                    "--sharding-configmap=a",
                    "--shard-sync-period=1s",
                ]
            },
            [
                "blocker...--controllers=* is not in the installer",
                "blocker...--sharding-configmap=a --sharding-configmap-namespace=volcano-system",
                "change...--shard-sync-period has no equal: set it in the ConfigMap a",
            ],
        ),
        (
            {"controllers": ["--controllers=+job-controller"]},
            ["change...would not turn off the controllers that it does not name"],
        ),
        (
            {"controllers": ["--controllers=*,-sharding-controller,-pg-controller"]},
            ["change...-pg-controller is not in the installer"],
        ),
    ],
)
def test_flags_to_carry_over(flags, wanted):
    says(found(**flags), *wanted)


def test_the_sharding_configuration_is_checked_only_where_it_is_used():
    bad = volcano.config_map("sharding", "") | {"data": {"sharding.yaml": "schedulerConfigs: [{}]"}}

    says(found(bad))
    says(
        found(bad, controllers=["--controllers=*"]),
        "blocker...--controllers=*",
        "blocker: ConfigMap...would refuse it: schedulerConfigs[0].name",
    )


@pytest.mark.parametrize(
    ("text", "more"), [(CONFIGURATION, []), ("actions: allocate", ["change...copy this one"])]
)
def test_volcanos_agent_scheduler_is_to_be_replaced(text, more):
    flags = ["--scheduler-name=agent-scheduler", "--scheduler-worker-count=2", HARD, GATE]
    flags += ["--scheduler-conf=/settings/volcano-fast.conf"]
    fast = volcano.workload(
        "fast", "vc-agent-scheduler", *flags, config_map="volcano-fast-configmap"
    )

    says(
        found(fast, volcano.config_map("fast", text)),
        f"blocker...{HARD} is not in manifests/agent-scheduler.yaml",
        "change: Deployment volcano-system/fast...delete it, and apply manifests/agent-scheduler",
        *more,
    )
