"""systemd's own rating of the units' sandboxes."""

import re
import subprocess
from pathlib import Path


def trial():
    levels = {}
    for unit in sorted(Path(__file__).parents[2].glob("deploy/*.service")):
        command = ["systemd-analyze", "security", "--offline=true", unit]
        rating = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        levels[unit.name] = float(re.search(r"Overall exposure level for \S+ ([\d.]+)", rating)[1])
    assert max(levels.values()) <= 2.0, levels
    return levels
