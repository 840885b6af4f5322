"""Running the manual's own commands."""

import os
import re
import subprocess

from manifests import FOLDER


def documented(sandbox, heading, page="install.md", cwd=FOLDER.parent):
    """Run the first block of commands under a heading of the manual."""
    manual = (FOLDER.parent / "docs" / page).read_text()
    script = re.search(rf"# {heading}\n.*?```sh\n(.*?)```", manual, re.DOTALL)[1]
    env = os.environ | {
        "KUBECONFIG": str(sandbox.kubeconfig),
        "KUBECACHEDIR": str(sandbox.state / "kubectl"),
        "PATH": f"{sandbox.bin}:{os.environ['PATH']}",
    }
    subprocess.run(["sh", "-ec", script], cwd=cwd, env=env, check=True)
