"""What is worth saying about a recording's data, beside its verdicts."""

from tsadaemon.assess.checks.coverage import Coverage
from tsadaemon.assess.checks.reporting import dropped_frames
from tsadaemon.assess.health import Health
from tsadaemon.words import listed, printable


def why_unwatched(health: Health, coverage: Coverage) -> str | None:
    """Why a recording's faults could not have been found at all."""
    if coverage.instants and health.instants:
        return None
    if health.unknown and not health.instants:
        return (
            f"the bundle has none of its PMUs ({listed(health.unknown, 3)}): map them (`tsadaemon check` "
            "proposes how), or use --bundle none to only find the faults"
        )
    if health.dropped["bad_stat"]:
        return "its STAT words, or its status column, mark every voltage as bad"
    return (
        "it has no voltage, which is what faults are found by"
        if health.instants
        else "it holds no usable frame"
    )


def blind_spots(health: Health, coverage: Coverage) -> list[str]:
    """Why a fault could have been missed, or a verdict be wrong."""
    doubts = [finding.text for finding in health.findings if finding.doubt]
    if not doubts and health.state == "blind" and not coverage.is_too_short:
        doubts.append(health.reason)
    return [printable(text) for text in (*doubts, coverage.shortfall(), dropped_frames(health)) if text]


def left_out(health: Health) -> list[str]:
    """Channels that only the data or only the bundle has, as a slip in the channel map leaves them."""
    kinds = ("unknown", "missing_channels")
    return [printable(one.text) for one in health.findings if one.kind in kinds and not one.doubt]
