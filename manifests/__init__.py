"""What is installed in a cluster. `python -m manifests` generates the YAML from `source/`."""

from pathlib import Path

FOLDER = Path(__file__).parent
BASE_FILE = FOLDER / "base.yaml"
INSTALL_FILE = FOLDER / "install.yaml"
MONITORING_FILE = FOLDER / "monitoring.yaml"
AGENT_FILE = FOLDER / "agent.yaml"
AGENT_SCHEDULER_FILE = FOLDER / "agent-scheduler.yaml"
CHART = FOLDER / "chart"
