"""What the sandbox's Python processes have logged since a test began."""

import re

from sandbox.folder import COMPONENTS

# An exceeded quota is a 403 too, but only RBAC names the user.
_FAULT = re.compile(r'"traceback":|^Traceback \(most recent|is forbidden: User ')


class Logs:
    def __init__(self, sandbox):
        self._files = {name: sandbox.process(name).log for name in (*COMPONENTS, "nodes")}
        self._starts = {
            name: file.stat().st_size if file.exists() else 0 for name, file in self._files.items()
        }
        self._expected = []

    def lines(self, name):
        if not self._files[name].exists():
            return []
        with self._files[name].open("rb") as file:
            file.seek(self._starts[name])
            return file.read().decode(errors="replace").splitlines()

    def expect(self, text):
        """Let lines that contain `text` pass, in a test that provokes a fault."""
        self._expected.append(text)

    def faults(self):
        return [
            f"{name}: {line}".replace("\\n", "\n")
            for name in self._files
            for line in self.lines(name)
            if _FAULT.search(line) and not any(text in line for text in self._expected)
        ]

    def tails(self):
        return [f"{name}: {line}" for name in self._files for line in self.lines(name)[-12:]]
