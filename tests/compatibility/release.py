"""One installed version of autoheal. `make test-compatibility` installs the last release."""

import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Release:
    python: Path
    source: Path

    @property
    def env(self):
        """An inherited PYTHONPATH would make both versions run the same code."""
        return {"PYTHONPATH": f"{self.source}:{self.source / 'providers'}"}

    def _call(self, *arguments):
        command = [self.python, *map(str, arguments)]
        return subprocess.run(
            command, cwd=self.source, env=os.environ | self.env, capture_output=True, text=True, timeout=120
        )

    def order(self, *arguments):
        """Run one of this version's commands for manual control."""
        done = self._call("-m", "autoheal", *arguments)
        assert done.returncode == 0, done.stderr

    def run(self, *arguments):
        """Run this version's Python in its source folder, and return what it printed."""
        done = self._call(*arguments)
        assert done.stdout, done.stderr  # `check` prints its answer, and exits 1 for any finding
        return done.stdout

    def json(self, *arguments):
        return json.loads(self.run(*arguments))

    def apply_crds(self, cluster):
        """Replace the CRDs, as an upgrade or a rollback of the chart does."""
        cluster.kubectl("apply", "-f", "-", stdin=self.run("-m", "autoheal", "crds"))
