"""Regenerate the installer, the CRDs, the chart's files, the kustomization and the monitoring."""

from manifests import FOLDER
from manifests.render import generated_files

files = generated_files()
for stale in {*FOLDER.glob("crds/*.yaml"), *FOLDER.glob("chart/files/*.yaml")} - files.keys():
    stale.unlink()
for path, text in files.items():
    if not path.exists() or path.read_text() != text:
        path.write_text(text)
        print(f"wrote {path}")
