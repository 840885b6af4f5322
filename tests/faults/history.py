"""Every write that the API server stored, in order, read from its etcd.

A watch through the API would have a gap after each restart and compaction, and no order across
kinds. The rig has the API server store JSON, so etcd's own watch has neither problem.
"""

import json
import queue
import subprocess
import threading
import time
from base64 import b64decode

_KEPT = {"Pod", "Node", "Job", "CronJob", "JobFlow", "PodGroup", "Queue", "Event"}
_KEPT |= {"ConfigMap", "Secret", "Service", "NetworkPolicy", "Lease"}
_KEPT |= {"NodeShard", "ResourceClaim", "ResourceSlice"}


class Recorder:
    """Appends `{at, revision, key, object}` lines to a file. A deletion's object is null."""

    def __init__(self, sandbox, path):
        self._sandbox = sandbox
        self._etcdctl = [sandbox.bin / "etcdctl", "--endpoints=unix://etcd.sock:0", "-w", "json"]
        self._file = path.open("w")
        self._lines = queue.SimpleQueue()
        self._watcher = None
        self._keys = set()
        self.revision = self.stored_revision()
        self.reconnect()

    def stored_revision(self):
        return json.loads(self.etcdctl("get", "/"))["header"]["revision"]

    def compact(self):
        """Discard all that has been recorded. Returns whether there was anything new."""
        try:
            self.etcdctl("compact", str(self.revision))
        except subprocess.CalledProcessError:
            return False
        return True

    def reconnect(self):
        self._hang_up()
        # Every key, since the API server notes its own compactions outside its prefix.
        watch = ["watch", "!", "~", f"--rev={self.revision + 1}"]
        self._watcher = subprocess.Popen(
            [*self._etcdctl, *watch],
            cwd=self._sandbox.state,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        self._reader = threading.Thread(target=self._read, args=[self._watcher.stdout], daemon=True)
        self._reader.start()

    def news(self):
        """Record, and yield, the changes since the last call."""
        while not self._lines.empty():
            at, line = self._lines.get()
            recorded = self.revision
            for event in json.loads(line)["Events"] or ():
                revision = event["kv"]["mod_revision"]
                if revision > recorded:
                    assert revision <= self.revision + 1, f"the history has a gap at {revision}"
                    self.revision = revision
                    if change := self._change(event["kv"], at):
                        print(json.dumps(change), file=self._file)
                        yield change
        self._file.flush()
        if self._watcher.poll() is not None:
            self.reconnect()

    def etcdctl(self, *arguments):
        command = [*self._etcdctl, "--dial-timeout=60s", "--command-timeout=60s", *arguments]
        return subprocess.check_output(command, cwd=self._sandbox.state, stderr=subprocess.DEVNULL)

    def close(self):
        self._hang_up()
        self._file.close()

    def _change(self, pair, at):
        key, value = b64decode(pair["key"]).decode(), b64decode(pair.get("value", ""))
        stored = json.loads(value) if value.startswith(b"{") else None
        if stored and stored.get("kind") in _KEPT:
            self._keys.add(key)
            stored["metadata"].pop("managedFields", None)
            stored["metadata"]["resourceVersion"] = str(pair["mod_revision"])
            if stored["kind"] == "Secret":
                stored.pop("data", None)
        elif value or key not in self._keys:
            return None
        return {"at": at, "revision": pair["mod_revision"], "key": key, "object": stored}

    def _read(self, stream):
        with stream:
            for line in stream:
                if line.startswith(b"{") and line.endswith(b"\n"):
                    self._lines.put((time.time(), line))

    def _hang_up(self):
        if self._watcher:
            self._watcher.kill()
            self._watcher.wait()
            self._reader.join()
