"""`python -m sandbox.fetch PREFIX PACKAGES` installs pinned conda-forge packages, given as JSON.

It is a process of its own because rattler's threads can abort the interpreter as it shuts down.
The cause of a failure goes to standard output.
"""

import asyncio
import json
import os
import sys
from pathlib import Path

import rattler


def _record(file_name: str, size: int, sha256: str) -> rattler.RepoDataRecord:
    channel = rattler.Channel("conda-forge").base_url
    name, version, build = file_name.removesuffix(".conda").removesuffix(".tar.bz2").rsplit("-", 2)
    package = rattler.PackageRecord(
        name,
        version,
        rattler.BuildString(build),
        0,
        "linux-64",
        sha256=bytes.fromhex(sha256),
        size=size,
    )
    return rattler.RepoDataRecord(package, file_name, f"{channel}linux-64/{file_name}", channel)


def _install(prefix: Path, packages: str) -> int:
    records = [_record(*each) for each in json.loads(packages)]
    try:
        asyncio.run(
            rattler.install(records, prefix, prefix.parent / "packages", show_progress=True)
        )
    except Exception as error:  # rattler's errors share no base class
        print(error, flush=True)
        return 1
    return 0


if __name__ == "__main__":
    os._exit(_install(Path(sys.argv[1]), sys.argv[2]))
