"""Times a command as a user runs it: a whole process, start-up included."""

import os
import subprocess
import sys
from dataclasses import dataclass

from benchmarks.report import Row

# A child's peak memory starts at its parent's, so a small process stands between the two.
_LAUNCHER = """
import os, sys, time
began_s = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print("\\n", time.perf_counter() - began_s, usage.ru_utime + usage.ru_stime, usage.ru_maxrss, file=sys.stderr)
sys.exit(status != 0)
"""


@dataclass(frozen=True)
class Finished:
    wall_s: float
    cpu_s: float  # its workers' too
    peak_mb: float  # of its largest process
    stdout: str

    def rows(self, work: str, target: str = "") -> list[Row]:
        return [
            Row(f"{work} ({self.cpu_s:.1f} s of CPU)", self.wall_s, "s", target=target),
            Row("Its peak memory", self.peak_mb, "MB"),
        ]


def run_command(*arguments: object, module: str = "tsadaemon", **environment: str) -> Finished:
    return run_program(sys.executable, "-m", module, *arguments, **environment)


def run_program(*arguments: object, **environment: str) -> Finished:
    """Its progress is shown only if it fails."""
    command = [sys.executable, "-S", "-c", _LAUNCHER, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment, check=False)
    if done.returncode:
        sys.exit(f"{' '.join(command[4:])} failed:\n{done.stdout[-2000:]}{done.stderr}")
    wall_s, cpu_s, peak_kib = map(float, done.stderr.split()[-3:])
    return Finished(wall_s, cpu_s, peak_kib * 1024 / 1e6, done.stdout)
