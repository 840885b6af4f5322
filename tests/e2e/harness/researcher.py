"""A user with only the Role of docs/getting-started/first-job.md, who runs `pyroclast`."""

import fcntl
import json
import os
import pty
import re
import struct
import subprocess
import sys
import termios
import threading
from pathlib import Path

import yaml

from tests.e2e.harness.waiting import eventually

ROOT = Path(__file__).parents[3]
PAGE = ROOT / "docs/getting-started/first-job.md"
_PATIENCE = 120


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE.read_text(), re.DOTALL)


def steps():
    """Each of the page's commands with its image filled in, and the lines that follow it."""
    first, *rest = (step for each in blocks("console") for step in each.split("$ ")[1:])
    for step in rest:
        command, *shown = step.splitlines()
        yield command.replace("$IMAGE", first.strip().removeprefix("IMAGE=")), shown


class Researcher:
    def __init__(self, sandbox, namespace, folder):
        def kubectl(*arguments, stdin=""):
            return sandbox.kubectl("-n", namespace, *arguments, stdin=stdin).returncode == 0

        assert kubectl("apply", "-f", "-", stdin=blocks("yaml")[0])
        assert kubectl("create", "rolebinding", "ada", "--role=researcher", "--user=ada")
        eventually(lambda: kubectl("auth", "can-i", "list", "pods", "--as=ada"))
        config = yaml.safe_load(sandbox.kubeconfig.read_text())
        config["users"][0]["user"]["as"] = "ada"
        config["contexts"][0]["context"]["namespace"] = namespace
        self.kubeconfig = folder / "kubeconfig-ada"
        self.kubeconfig.write_text(json.dumps(config))
        self._started = []

    def start(self, *arguments, terminal=False):
        command = [sys.executable, "-m", "cli", *map(str, arguments)]
        env = os.environ | {"KUBECONFIG": str(self.kubeconfig), "PYTHONPATH": str(ROOT)}
        self._started.append((InTerminal if terminal else Piped)(command, env))
        return self._started[-1]

    def close(self):
        for each in self._started:
            each.process.kill()
            each.process.wait()


class Piped:
    def __init__(self, command, env):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        self.process = subprocess.Popen(command, env=env, start_new_session=True, **pipes)
        self._collect(self.process.stdout.fileno(), self.process.stderr.fileno())

    def _collect(self, *descriptors):
        self.out, self.err = bytearray(), bytearray()
        pairs = zip(descriptors, (self.out, self.err), strict=False)
        self._readers = [threading.Thread(target=_read, args=pair, daemon=True) for pair in pairs]
        for reader in self._readers:
            reader.start()

    def __repr__(self):
        return (self.out[-3000:] + self.err).decode(errors="replace")

    def expect(self, text, times=1):
        def seen():
            return (self.out + self.err).count(text.encode()) >= times

        eventually(seen, timeout=_PATIENCE, context=self.__repr__)

    def wait(self, timeout=_PATIENCE):
        """Its exit code."""
        eventually(lambda: self.process.poll() is not None, timeout=timeout, context=self.__repr__)
        for reader in self._readers:
            reader.join()
        return self.process.returncode


class InTerminal(Piped):
    """With a terminal of its own, whose keys send it signals. All that it prints is in `out`."""

    def __init__(self, command, env):
        self._keyboard, own = pty.openpty()
        self.resize(31, 97)
        self.first_mode = self.mode()
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), own)
        self.process = subprocess.Popen(["setsid", "--ctty", *command], env=env, **streams)
        os.close(own)
        self._collect(self._keyboard)

    def type(self, keys):
        os.write(self._keyboard, keys.encode())

    def resize(self, lines, columns):
        fcntl.ioctl(self._keyboard, termios.TIOCSWINSZ, struct.pack("4H", lines, columns, 0, 0))

    def mode(self):
        return termios.tcgetattr(self._keyboard)


def _read(descriptor, into):
    try:
        while chunk := os.read(descriptor, 65536):
            into += chunk
    except OSError:  # a terminal that nobody has open any more
        pass
