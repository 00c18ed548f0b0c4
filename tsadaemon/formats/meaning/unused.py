"""Say which of a table's columns were left out, where the user could have expected them to count."""

import re
from collections.abc import Sequence

from tsadaemon.formats.meaning.headings import (
    PHASOR_PARTS,
    PMU_PARTS,
    POWER_UNITS,
    VOLTS,
    Meaning,
    names_a_voltage,
)
from tsadaemon.formats.meaning.mapping import Reading
from tsadaemon.words import listed

_NO_UNIT = re.compile(r"[\[(]-[\])]$")  # a flag, as in `Voltage-Sag [-]`
_ADVICE = "Say what they hold under [channel_map.columns], or `ignore`"


def report_unused(columns: Sequence[tuple[str, Meaning]], reading: Reading) -> None:
    """`columns` are headings with their meanings."""
    suspects, others = dict[str, None](), dict[str, None]()
    for heading, meaning in columns:
        is_data = meaning.part in ("", *PHASOR_PARTS, *PMU_PARTS)
        if not (is_data and heading) or meaning.unit in POWER_UNITS or _NO_UNIT.search(heading):
            continue
        could_be_voltage = meaning.part not in PMU_PARTS and (
            meaning.unit in VOLTS or names_a_voltage(heading)
        )
        (suspects if could_be_voltage else others)[f"'{heading[:80]}'"] = None
    if suspects:
        text = f"left out columns that could be voltages: {listed(list(suspects))}. {_ADVICE}"
        reading.omit(text, could_hide_fault=True)
    if others:
        reading.omit(f"left out the columns {listed(list(others))}. {_ADVICE}", could_hide_fault=False)
