"""Print what was found."""

import textwrap

from tsadaemon.assess.bundle import Bundle
from tsadaemon.assess.health import Finding
from tsadaemon.checks.survey import Arriving, Survey
from tsadaemon.formats.meaning.headings import is_voltage
from tsadaemon.words import listed, printable

_WIDTH = 110


def show(found: Survey, bundle: Bundle | None) -> None:
    if found.pmus:
        print(f"In {found.seconds:.1f} s of data:\n")
        width = min(40, max(3, *map(len, found.pmus)))
        print(f"{'PMU':{width}}   FPS  LOSS    DELAY  CLOCK     CHANNELS")
        for name, pmu in found.pmus.items():
            print(printable(f"{name:{width}} {_described(pmu)}"))
        print()
    if not found.findings:
        print(
            f"Nothing is wrong: the data suits {bundle.label}."
            if bundle
            else "Nothing is wrong with the data."
        )
        return
    print("Found (! stops confident verdicts):\n")
    _show_findings(found.findings)
    if found.proposed_map:
        print("\nProposed, in place of the configuration's [channel_map]:\n")
        print(found.proposed_map)
        print("With that map, there remains:\n" if found.remaining else "With that map, nothing is wrong.")
        _show_findings(found.remaining or [])
    unsolved = (found.remaining or []) if found.proposed_map else found.findings
    if bundle and any(one.kind == "unknown" for one in unsolved):
        print('\nName a PMU with [channel_map.pmus."its name"] and name = "BUS16", or use --bundle none.')


def _described(pmu: Arriving) -> str:
    health = pmu.health
    rate = f"{health.rate_fps:.0f}" if health.rate_fps else "-"
    delay = "-" if health.delay_ms is None else f"{health.delay_ms:.0f} ms"
    channels = [
        f"{name} {_size(value, 'V' if is_voltage(name) else 'A')}" for name, value in pmu.magnitudes.items()
    ]
    return f"{rate:>5} {health.loss:5.0%} {delay:>8}  {health.clock:9} {listed(channels, most=8)}"


def _size(value: float | None, unit: str) -> str:
    if value is None:
        return "-"
    return f"{value / 1e3:.4g} k{unit}" if value >= 1e3 else f"{value:.4g} {unit}"


def _show_findings(findings: list[Finding]) -> None:
    for finding in findings:
        label = f"{'!' if finding.doubt else ' '} {finding.kind:18}"
        text = printable(finding.text)
        print(
            textwrap.fill(
                text,
                _WIDTH,
                initial_indent=label,
                subsequent_indent=" " * len(label),
                break_on_hyphens=False,
                break_long_words=False,
            )
        )
