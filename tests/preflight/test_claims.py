"""What preflight says of dynamic resource allocation."""

import pytest

from tests.e2e.harness.builders import job, pod, task
from tests.preflight.test_review import conf, found, queue, says, stored
from tests.scheduler.devices.dra.allocator.objects import claim, request, selectors

CLAIMS = [{"name": "gpu", "resourceClaimTemplateName": "gpu"}]
WORK = job("a", task(resourceClaims=CLAIMS)), pod("b", resourceClaims=CLAIMS)
SWITCHED_OFF = "{name: predicates, arguments: {predicate.DynamicResourceAllocationEnable: false}}"


def template(name, *expressions, **fields):
    return stored("ResourceClaimTemplate", name, spec=claim(request("gpu", *expressions, **fields)))


def test_claims_are_served_wherever_the_cluster_has_v1():
    gates = {"scheduler": ["--feature-gates=DynamicResourceAllocation=true,DRADeviceTaints=true"]}
    assert found(*WORK, template("gpu"), dra_versions=["v1", "v1beta2"], **gates) == []


@pytest.mark.parametrize(
    ("work", "line"),
    [(WORK, "blocker: Job a, Pod b...only as v1beta1"), ((), "note: Deployment...needs v1")],
)
def test_a_cluster_with_only_a_beta_version(work, line):
    says(found(*work, dra_versions=["v1beta1"]), line)


def test_the_switch_that_volcano_no_longer_reads():
    lines = found(*WORK, conf=conf("{name: gang}", SWITCHED_OFF))
    says([each for each in lines if "resourceClaims" in each], "blocker: Job a, Pod b...is false")


def test_a_selector_that_cannot_be_evaluated_is_laid_on_its_own_object():
    odd = "isURL(device.driver)"
    says(
        found(
            stored("DeviceClass", "gpu", selectors=selectors(odd)),
            template("a"),
            template("b", odd),
        ),
        "blocker: DeviceClass gpu...isURL",
        "blocker: ResourceClaimTemplate b...isURL",
    )


def test_quotas_that_volcano_does_not_keep():
    says(
        found(
            queue("none", capability={"deviceclass/gpu": "0"}),
            queue("owed", deserved={"deviceclass/gpu": "2"}),
            template("all", allocationMode="All"),
            template("other", allocationMode="All", of="nic"),
            conf=conf("{name: gang}", "{name: predicates}", "{name: capacity}"),
        ),
        "change: Queue none...would mean none",
        "change: Queue owed...deserved",
        "change: ResourceClaimTemplate all...would count",
    )
