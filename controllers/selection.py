"""Which controllers `--controllers` turns on, by Volcano's names."""

SHARDING = "sharding-controller"
POD_GROUPS = "pg-controller"
CRON_JOBS = "cronjob-controller"
HYPER_NODES = "hyperNode-controller"
COLOCATION = "colocation-config-controller"
_ALWAYS = tuple(f"{each}-controller" for each in ("job", "queue", "gc", "jobflow", "jobtemplate"))
NAMES = (*_ALWAYS, POD_GROUPS, CRON_JOBS, HYPER_NODES, COLOCATION, SHARDING)
DEFAULT = frozenset(NAMES) - {SHARDING}


def select(words: list[str]) -> frozenset[str]:
    """Raises `ValueError`. A name that is not in `NAMES` changes nothing, as in Volcano.

    `+name` and `-name` on their own change the default.
    """
    off = {word[1:] for word in words if word.startswith("-")}
    on = {word.removeprefix("+") for word in words if not word.startswith("-")}
    if both := sorted(on & off):
        raise ValueError(f"{both[0]} is turned both on and off")
    if "*" in on:
        on = set(NAMES)
    elif all(word.startswith(("+", "-")) for word in words):
        on |= DEFAULT
    chosen = frozenset(on - off).intersection(NAMES)
    if missing := [name for name in _ALWAYS if name not in chosen]:
        raise ValueError(f"{', '.join(missing)} cannot be turned off")
    return chosen
