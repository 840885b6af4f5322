"""Running the manual's own commands."""

import os
import re
import subprocess

from manifests import FOLDER
from sandbox import programs


def documented(sandbox, heading, page="getting-started/install.md", cwd=FOLDER.parent, tools=()):
    """Run the first block of commands under a heading of the manual."""
    manual = (FOLDER.parent / "docs" / page).read_text()
    script = re.search(rf"# {heading}\n.*?```sh\n(.*?)```", manual, re.DOTALL)[1]
    folders = [sandbox.bin, *(programs.tool(each).parent for each in tools), os.environ["PATH"]]
    env = os.environ | {
        "KUBECONFIG": str(sandbox.kubeconfig),
        "KUBECACHEDIR": str(sandbox.state / "kubectl"),
        "PATH": os.pathsep.join(map(str, folders)),
    }
    subprocess.run(["sh", "-ec", script], cwd=cwd, env=env, check=True)
