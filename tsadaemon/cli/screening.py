"""The work of `screen`: which operating point, and how to print what comes of it."""

import contextlib
import json
import sys
import time
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import NamedTuple

import msgspec

from tsadaemon.assess.message import iso_time
from tsadaemon.cli.context import require_bundle
from tsadaemon.cli.grids import chosen_grid
from tsadaemon.cli.progress import progress
from tsadaemon.errors import InputError
from tsadaemon.estimation.snapshot import point_of
from tsadaemon.grid.case import Case
from tsadaemon.grid.loads import parse_load_mix
from tsadaemon.grid.redispatch import what_if
from tsadaemon.grid.scenarios import own_point
from tsadaemon.grid.screening import Criticality, screen, table
from tsadaemon.service.config import Config
from tsadaemon.service.model import as_trusted, site_of
from tsadaemon.stability.margins import report
from tsadaemon.stability.margins.message import Margin
from tsadaemon.stability.margins.operating_point import Estimate
from tsadaemon.stability.margins.site import Site


class Study(NamedTuple):
    case: Case
    estimate: Estimate
    site: Site
    as_of: str | None = None

    def changed(self, outages: Sequence[str], outputs: Sequence[str]) -> "Study":
        self.site.check(self.case)
        pick_up, known = self.site.pick_up_units(self.case), (self.estimate.point, *self.estimate.rivals)
        point = what_if(self.case, known[0], outages, outputs, pick_up)
        rivals = []
        for rival in known[1:]:
            with contextlib.suppress(InputError):  # the change is not possible on that topology
                rivals.append(what_if(self.case, rival, outages, outputs, pick_up))
        return self._replace(estimate=replace(self.estimate, point=point, rivals=rivals))


def study_of(
    grid: tuple[Path, Path] | None,
    simplify: list[str] | None,
    config: Config,
    recording: Path | None,
    loads: str | None,
) -> Study:
    site = site_of(config, None)
    site = replace(site, loads=parse_load_mix(loads)) if loads else site
    if grid and recording:
        raise InputError("--from needs the PMUs of a bundle, which --grid does not have")
    if grid or simplify or not (config.bundle or config.snapshot or recording):
        case = chosen_grid(grid, simplify, None, None).case
        return Study(case, Estimate(own_point(case)), site)
    bundle = require_bundle(config)
    if recording:  # as in the daemon, an old snapshot does not stand in for what no PMU sees
        bundle = as_trusted(bundle, config)
    case, snapshot = bundle.case, bundle.snapshot
    if snapshot:
        age_s = time.time() - (snapshot.written_s or 0.0)
        use = "Not trusting" if snapshot.is_old else "Using"
        print(
            f"{use} the snapshot {config.snapshot}, written {age_s / 60:,.0f} minutes ago.", file=sys.stderr
        )
    if recording:
        from tsadaemon.assess.quiet_moment import last_quiet_estimate
        from tsadaemon.formats.recordings import read_recording

        chunks = read_recording(recording, config.channel_map)
        estimate, t_ns = last_quiet_estimate(bundle, chunks, str(recording))
        return Study(case, estimate, site, iso_time(t_ns))
    return Study(case, Estimate(point_of(case, snapshot) if snapshot else own_point(case)), site)


def show_lines(study: Study, scheduler: str | None, as_json: bool) -> None:
    case, point = study.case, study.estimate.point
    with progress("Screening lines", int(point.in_service[0, case.lines].sum())) as advance:
        ranked = screen(case, study.site.loads, advance, point, scheduler)
    print("\n".join(json.dumps(asdict(line)) for line in ranked) if as_json else table(ranked))


def show_margins(study: Study, scheduler: str | None, as_json: bool) -> None:
    case, estimate, site, as_of = study
    with progress("Screening contingencies", len(site.contingencies(case, estimate.point))) as advance:
        found = report.margins_at(case, estimate, site, as_of, advance, scheduler)
    rows = found.contingencies
    summary = f"{found.state.upper()}{f' at {as_of}' if as_of else ''}. {found.reason}"
    if as_json:
        print("\n".join(json.dumps(msgspec.to_builtins(row)) for row in rows))
        print(summary, file=sys.stderr)
    else:
        plain = [msgspec.convert(row, Criticality, from_attributes=True) for row in rows]
        print(table(plain, [_remark(row) for row in rows], "Contingency"), summary, sep="\n\n")


def _remark(row: Margin) -> str:
    if row.holds:
        return ""
    advice = f"back off {report.in_words(row.back_off)}" if row.back_off else "no back-off was found"
    return (
        f"slips when cleared in {row.clearing_s * 1e3:.0f} ms; {advice}" if row.line else f"slips; {advice}"
    )
