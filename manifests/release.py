"""The files of a release, pointed at its image.

Usage: `python -m manifests.release TAG REGISTRY NAME FOLDER`
"""

import json
import shutil
import sys
from pathlib import Path

from manifests import CHART, FOLDER, INSTALL_FILE
from manifests.source.workloads import IMAGE
from pyroclast import __version__


def write(tag: str, registry: str, name: str, folder: Path) -> None:
    if tag != f"v{__version__}":
        raise ValueError(f"the tag is {tag}, but pyroclast/__init__.py says {__version__}")
    if not registry or not name:
        raise ValueError("the image needs a registry and a name")
    shutil.copytree(CHART, folder / "chart", dirs_exist_ok=True)
    values = folder / "chart" / "values.yaml"
    values.write_text(
        values.read_text()
        .replace('image_registry: ""', f"image_registry: {json.dumps(registry)}")
        .replace("image_name: pyroclast", f"image_name: {json.dumps(name)}")
    )
    image = f"{registry}/{name}:{__version__}"
    for source in set(FOLDER.glob("*.yaml")) - {FOLDER / "kustomization.yaml"}:
        part = "" if source == INSTALL_FILE else f"-{source.stem}"
        text = source.read_text().replace(f"image: {IMAGE}", f"image: {image}")
        (folder / f"pyroclast{part}-{__version__}.yaml").write_text(text)


if __name__ == "__main__":
    if len(sys.argv) != 5:
        sys.exit(__doc__)
    try:
        write(sys.argv[1], sys.argv[2], sys.argv[3], Path(sys.argv[4]))
    except ValueError as error:
        sys.exit(f"Error: {error}")
