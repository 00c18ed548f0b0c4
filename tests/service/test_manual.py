import re
from pathlib import Path

from tsadaemon.assess.message import EventMessage
from tsadaemon.service.status.reporter import Status


def test_the_documented_fields_are_the_real_ones():
    page = (Path(__file__).parents[2] / "docs/messages.md").read_text()
    for heading, message in ("Events", EventMessage), ("Status", Status):
        section = page.split(f"## {heading}\n")[1].split("\n## ")[0]
        assert re.findall(r"^\| `(\w+)` \|", section, re.M) == list(message.__struct_fields__)
