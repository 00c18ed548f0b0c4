"""Runs the named benchmarks, or all of them, each in a process of its own."""

import pkgutil
import subprocess
import sys
from pathlib import Path

_NOT_TIMINGS = {"__main__", "recordings", "report"}


def main() -> None:
    found = pkgutil.iter_modules([str(Path(__file__).parent)])
    names = sys.argv[1:] or [each.name for each in found if not each.ispkg and each.name not in _NOT_TIMINGS]
    failed = []
    for name in names:
        print(f"\n## {name}\n", flush=True)
        if subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=False).returncode:
            failed.append(name)
    sys.exit(f"failed: {', '.join(failed)}" if failed else 0)


main()
