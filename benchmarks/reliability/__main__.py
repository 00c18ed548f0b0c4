import argparse
import tempfile
import time
from pathlib import Path

from benchmarks.reliability import crashes, exposure, garbage, quiet_day, stalls

TRIALS = {
    "crashes": lambda folder: crashes.trial(folder, kills=200),
    "quiet-day": lambda folder: quiet_day.trial(folder, hours=24),
    "garbage": lambda folder: garbage.trial(folder, malformed=100_000),
    "stalls": lambda folder: stalls.trial(folder, faults=20),
    "exposure": lambda folder: exposure.trial(),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Run the reliability trials at full size.")
    parser.add_argument("names", nargs="*", metavar="TRIAL", help=f"of {', '.join(TRIALS)}; default: all")
    for name in parser.parse_args().names or TRIALS:
        began_s = time.monotonic()
        with tempfile.TemporaryDirectory() as folder:
            counts = TRIALS[name](Path(folder))
        print(f"{name}, {time.monotonic() - began_s:.0f} s")
        for what, count in counts.items():
            print(f"  {what}: {count}", flush=True)
