"""Files with mistakes. `tests/takeover` checks that a real Volcano takes and refuses the same."""

HEAD = 'actions: "enqueue, allocate"\ntiers:\n- plugins:\n'


def listing(*plugins):
    return HEAD + "".join(f"  - {each}\n" for each in plugins)


def given(name, arguments):
    return listing(f"{{name: {name}, arguments: {{{arguments}}}}}")


def fit(arguments):
    return given("resource-strategy-fit", arguments)


COPIED = (
    listing(
        "name: gang",
        "name: cce-gpu",
        "{name: nodeorder, arguments: {nodeorder.leastrequested.enable: true}}",
        "{name: sla, arguments: {sla.JobWaitingTime: 1h}}",
        "{name: binpack, arguments: {binpack.cpu.weight: 2}}",
        "{name: drf, arguments: {enableHierarchy: true}}",
        "{name: overcommit, overcommit-factor: 2}",
        "name: gang",
    )
    + "configurations: [{name: init-params, arguments: {a: 1}}]\n",
    [
        "cce-gpu",
        "nodeorder/nodeorder.leastrequested.enable",
        "sla/sla.JobWaitingTime",
        "binpack/binpack.cpu.weight",
        "drf/enableHierarchy",
        "overcommit/overcommit-factor",
        "gang",
        "init-params",
    ],
)
"""What people copy from one another, and the names of what is ignored in it."""

GANG, BINPACK = listing("name: gang"), listing("name: binpack")
_RULES = "deviceshare.GPUExclusiveRules"

TAKEN = {
    "an unknown key": (f"{GANG}version: 2", ["version"], GANG),
    "an unknown key of a tier": (f"{GANG}  name: first", ["tiers/name"], GANG),
    "an unknown plugin": (listing("name: gang", "name: gagn"), ["gagn"], GANG),
    "a plugin without a name": (listing("name: gang", "{}"), ["plugins"], GANG),
    "a number for a name": (listing("name: gang", "name: 7"), ["plugins"], GANG),
    "an empty entry": (listing("name: gang", ""), [], GANG),
    "an empty switch": (listing("{name: gang, enableJobOrder: }"), [], GANG),
    "a one-letter switch": (
        listing("{name: gang, enableJobOrder: n}"),
        [],
        listing("{name: gang, enableJobOrder: false}"),
    ),
    "a bad switch that Volcano does not read": (
        listing("{name: gang, enabledJobOrder: 3}"),
        ["gang/enabledJobOrder"],
        GANG,
    ),
    "a key twice": (f"actions: backfill\n{GANG}", ["actions"], GANG),
    "arguments twice": (
        listing("{name: binpack, arguments: {binpack.cpu: 2}, arguments: {binpack.memory: 3}}"),
        ["arguments"],
        given("binpack", "binpack.cpu: 2, binpack.memory: 3"),
    ),
    "a plugin twice": (
        listing(
            "{name: binpack, enableNodeOrder: false, arguments: {binpack.cpu: 2}}",
            "name: gang",
            "{name: binpack, arguments: {binpack.memory: 3}}",
        ),
        ["binpack"],
        listing("{name: binpack, arguments: {binpack.memory: 3}}", "name: gang"),
    ),
    "an action twice": (GANG.replace("allocate", "allocate, allocate"), [], GANG),
    "a second document": (f"{GANG}---\nactions: backfill", ["---"], GANG),
    "a broken second document": (f"{GANG}---\n[", ["---"], GANG),
    "an indented first line": (f"\n  {GANG}", [], GANG),
    "tabs": (listing("name:\tgang\t"), [], GANG),
    "a tag": (listing("name: !mine gang"), [], GANG),
    "an anchor twice": (
        listing("name: &a gang", "name: &a binpack"),
        [],
        listing("name: gang", "name: binpack"),
    ),
    "no such date": (f"{GANG}edited: 2024-13-45", ["edited"], GANG),
    "a wrong type": (given("binpack", "binpack.cpu: [1]"), ["binpack/binpack.cpu"], BINPACK),
    "out of range": (
        given("binpack", "binpack.cpu: -1, binpack.memory: 3"),
        ["binpack/binpack.cpu"],
        given("binpack", "binpack.memory: 3"),
    ),
    "a bad duration": (
        given("sla", "sla-waiting-time: 10"),
        ["sla/sla-waiting-time"],
        listing("name: sla"),
    ),
    "a bad choice": (
        given("deviceshare", "deviceshare.SchedulePolicy: tight"),
        ["deviceshare/deviceshare.SchedulePolicy"],
        listing("name: deviceshare"),
    ),
    "a bad rule among good ones": (
        given("deviceshare", f"{_RULES}: [7, {{team: a, tier: 1}}]"),
        [f"deviceshare/{_RULES}/1/tier", f"deviceshare/{_RULES}/0"],
        given("deviceshare", f"{_RULES}: [{{team: a}}]"),
    ),
    "a bad field among good ones": (
        fit("resources: {'*': {}, cpu: {type: Most, weight: 2, x: 1}}"),
        [f"resource-strategy-fit/resources/{each}" for each in ("cpu/type", "cpu/x", "*")],
        fit("resources: {cpu: {weight: 2}}"),
    ),
    "arguments that two plugins share": (
        listing("{name: gang, arguments: &a {binpack.cpu: 2}}", "{name: binpack, arguments: *a}"),
        ["gang/binpack.cpu"],
        listing("name: gang", "{name: binpack, arguments: {binpack.cpu: 2}}"),
    ),
    "a bad argument of an action": (
        f"{GANG}configurations: [{{name: allocate, arguments: {{firstInLine: 0, x: 1}}}}]",
        ["allocate/firstInLine", "allocate/x"],
        f"{GANG}configurations: [{{name: allocate}}]",
    ),
    "two plugins that set shares": (
        listing("name: capacity", "name: proportion"),
        ["proportion"],
        listing("name: capacity"),
    ),
    "hierarchical drf before another that sets shares": (
        listing("{name: drf, enableHierarchy: true}", "name: capacity"),
        ["drf/enableHierarchy"],
        listing("{name: drf, enableHierarchy: false}", "name: capacity"),
    ),
}
"""A file, the names of what is ignored in it, and a file without mistakes that means the same."""

REFUSED = {
    "empty": "",
    "not YAML after an indented first line": f"  {GANG}[",
    "not YAML": "actions: [",
    "no actions": "tiers: []",
    "an unknown action": "actions: allocate, gangPreempt",
    "a list of actions": "actions: [allocate]",
    "tiers of the wrong type": "actions: allocate\ntiers: 7",
    "a bare plugin name": listing("gang"),
    "a list of arguments": listing("{name: gang, arguments: [1]}"),
    "a quoted switch": listing("{name: gang, enablePreemptable: 'false'}"),
}
