import subprocess
import sys

import pytest

from scheduler.devices.dra.allocator.errors import AllocationError
from tests.scheduler.devices.dra.allocator.objects import (
    DRIVER,
    Node,
    claim,
    device,
    request,
    resource_slice,
)

OWN = f'device.attributes["{DRIVER}"]'
MEMORY = f'device.capacity["{DRIVER}"].memory'
GPU = device(
    "a",
    capacity={"memory": "80Gi", "other.io/links": "1500m"},
    model="H100-SXM",
    index=3,
    mig=False,
    address="10.1.2.3",
    version={"version": "1.10.0-rc.2+abc"},
    zones={"ints": [1, 2]},
    **{"resource.kubernetes.io/pcieRoot": "pci0"},
)


def matches(expression, gpu=GPU):
    return Node(resource_slice("s", [gpu])).allocate(claim(request("r", expression))) is not None


@pytest.mark.parametrize(
    "expression",
    [
        f'device.driver == "{DRIVER}" && !device.allowMultipleAllocations',
        f'{OWN}.model.lowerAscii().matches("^h100") && {OWN}["index"] > 2 && !{OWN}.mig',
        'device.attributes["resource.kubernetes.io"].pcieRoot == "pci0"',
        f'{MEMORY} == quantity("81920Mi") && {MEMORY}.compareTo(quantity("60Gi")) == 1',
        f'{MEMORY}.sub(quantity("81Gi")).isLessThan(quantity("-1")) && sign({MEMORY}) == 1',
        f"{MEMORY}.add(1).asInteger() == 85899345921 && {MEMORY}.isInteger()",
        'device.capacity["other.io"].links.asApproximateFloat() == 1.5',
        'isQuantity("1Gi") && !isQuantity("1GB")',
        f'{OWN}.version.isGreaterThan(semver("1.9.0")) && {OWN}.version.minor() == 10',
        f'{OWN}.version.isLessThan(semver("1.10.0")) && {OWN}.version == semver("1.10.0-rc.2")',
        f'{OWN}.version.isLessThan(semver("1.10.0-rc.10"))',
        'semver("v01.2", true) == semver("1.2.0") && !isSemver("1.2")',
        f'cel.bind(gpu, {OWN}, gpu.index == 3 && !has(gpu.absent) && "model" in gpu)',
        f'{OWN}.?absent.orValue("x") == "x"',
        '!has(device.attributes["unknown.io"].x) && device.capacity["unknown.io"].size() == 0',
        '!("unknown.io" in device.attributes && device.attributes["unknown.io"].x == 1)',
        "device.attributes.size() == 2",
        f'{OWN}.exists(name, value, name == "index" && value == 3)',
        f"sets.contains([1, 3], [{OWN}.index]) && [1, 2].sum() == 3 && [2, 1].min() == 1",
        f'{OWN}.model.find("[0-9]+") == "100" && "a1b2".findAll("[0-9]") == ["1", "2"]',
        f'cidr("10.1.0.0/16").containsIP({OWN}.address) && ip({OWN}.address).family() == 4',
        f"{OWN}.zones.includes(2) && !{OWN}.zones.includes(true) && {OWN}.index.includes(3)",
        '"device.attributes[" == "device.attri" + "butes[" // device.capacity[',
        f"[1, 2].all(a, [1, 2].all(b, [1, 2].all(c, {OWN}.exists(name, true))))",
    ],
)
def test_a_selector_has_the_meaning_that_kubernetes_gives_it(expression):
    assert matches(expression)
    assert not matches(f"!({expression}\n)")


@pytest.mark.parametrize(
    ("expression", "error"),
    [
        (f"{OWN}.absent == 1", f'fails on device {DRIVER}/n/a: Key not found in map : "absent"'),
        ('device.attributes["unknown.io"].x == 1', 'Key not found in map : "x"'),
        (f"{OWN}.index", "neither true nor false"),
        (f'{MEMORY}.isLessThan(quantity("1GB"))', "'1GB' is not a quantity"),
        (f'{MEMORY}.isLessThan(semver("1.0.0"))', "a quantity is needed, not a semver"),
        (f'{OWN}.model.find("(") == ""', "fails on device"),
        ("device.driver ==", "does not compile: 1:17: Syntax error"),
        ("lists.range(900).all(a, lists.range(900).all(b, true))", "is too costly"),
        (f"{OWN}.all(a, {OWN}.all(b, {OWN}.all(c, true)))", "is too costly"),
        ("lists.range(1000 * 1000).size() > 0", "is too costly"),
        ("true || " * 2000 + "true", "is longer than"),
    ],
)
def test_a_bad_selector_is_named_with_its_error(expression, error):
    with pytest.raises(AllocationError, match=r"^selectors\[0\] of request r ") as raised:
        matches(expression)
    assert error in str(raised.value)


@pytest.mark.parametrize(
    "expression",
    [f"{OWN}.x == 1", f"{OWN}[?'x'] == optional.of(1)", f"{OWN}.exists(k, {OWN}[k] == 1)"],
)
def test_a_remembered_verdict_is_not_given_to_a_device_that_differs(expression):
    verdicts = [matches(expression, device("a", x=value)) for value in (1, 2, True, "1", 1)]
    assert verdicts == [True, False, False, False, True]


def test_the_scheduler_starts_without_importing_cel():
    check = "import sys, scheduler.main; sys.exit('cel_expr_python' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check], check=False).returncode == 0
