"""What a visitor does to the demo's grid reaches the daemon as that, and as nothing else."""

import numpy as np
import pytest

from tsadaemon.assess.bundle import load_bundle
from tsadaemon.assess.pipeline import assess_recording
from tsadaemon.cli.commands.demo.grid import DemoGrid, DemoRequest
from tsadaemon.cli.commands.demo.player import following_on
from tsadaemon.errors import InputError
from tsadaemon.frames.recording import NS, Recording

POOR_DATA = {"missing_pmus": 6, "late_pmus": 6, "off_clock_pmus": 6, "packet_loss": 0.1}


@pytest.fixture
def grid():
    return DemoGrid(load_bundle(), np.random.default_rng(0))


def events_of(grid, *choices):
    """The last revision of each, with the episodes streamed back to back as the player does."""
    parts, pauses_s = [grid.quiet], [0.0]
    for choice in choices:
        grid.settle(episode := grid.episode(choice))
        parts.append(following_on(episode.recording, parts[-1]))
        pauses_s.append(episode.pause_s)
    parts.append(following_on(grid.quiet, parts[-1]))
    stream = Recording.joined(parts)
    paused_s = np.repeat(np.cumsum([*pauses_s, 0]), [len(part) for part in parts])
    stream.t_ns = np.round((np.arange(len(stream)) / 60 + paused_s) * NS).astype(np.int64)
    return list({one.message.id: one.message for one in assess_recording(load_bundle(), [stream])}.values())


@pytest.mark.parametrize("how", [{"duration_ms": 50}, {"duration_ms": 150}, {"duration_ms": 400}, POOR_DATA])
def test_a_faulted_line_comes_back_without_a_second_event(grid, how):
    for line in grid.lines[::9]:
        assert len(events_of(grid, DemoRequest(line=line, **how))) == 1, line


def test_what_is_opened_tripped_or_moved_stays_so_until_all_is_put_back(grid):
    moved, opened = DemoRequest("output", machine="38", mw=700), DemoRequest("open", line="16-21")
    events = events_of(grid, moved, opened, DemoRequest("trip", machine="38"))
    assert [(one.severity, one.outcome) for one in events] == [(None, "held")] * 2
    (line,), (unit,) = (one.disturbances for one in events)
    assert (line.kind, line.buses, unit.kind, unit.buses) == ("branch-open", [16, 21], "unit-trip", [38])
    assert unit.mw == pytest.approx(700, rel=0.02)
    for refused in (
        moved,
        opened,
        DemoRequest("open", line="23-24"),
        DemoRequest("output", machine="30", mw=9000),
    ):
        with pytest.raises(InputError):
            grid.episode(refused)
    assert events_of(grid, DemoRequest("restore")) == []
    assert (grid.outputs_mw["38"], "16-21" in grid.lines) == (830, True)
