"""Runs the named benchmarks, or all of them, each in a process of its own."""

import subprocess
import sys
from pathlib import Path


def main() -> None:
    modules = sorted(Path(__file__).parent.glob("*.py"))
    names = sys.argv[1:] or [module.stem for module in modules if "\ndef measure(" in module.read_text()]
    failed = []
    for name in names:
        print(f"\n## {name}\n", flush=True)
        if subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=False).returncode:
            failed.append(name)
    sys.exit(f"failed: {', '.join(failed)}" if failed else 0)


main()
