"""Many labelled faults, as one NumPy archive."""

import hashlib
import json
import shutil
import zipfile
from collections.abc import Callable
from dataclasses import asdict, dataclass, fields
from functools import partial
from pathlib import Path

import numpy as np

from tsadaemon.arrays import Array
from tsadaemon.errors import InputError
from tsadaemon.grid.batches import Batch, batch_file, run_batches
from tsadaemon.grid.placement import Placement
from tsadaemon.grid.pmu import measure
from tsadaemon.grid.scenarios import Ranges, draw
from tsadaemon.grid.simulator import simulate

FORMAT = 1
_BEFORE_CLEARING_S, _RECORDED_S = 0.05, 0.2
_PHASORS_PER_BATCH = 1_000_000


@dataclass(frozen=True)
class Recipe:
    placement: Placement
    ranges: Ranges
    rate_fps: float
    seed: int

    @property
    def frames(self) -> int:
        return round(_RECORDED_S * self.rate_fps) + 1

    @property
    def batch_size(self) -> int:
        return 16 * int(np.clip(_PHASORS_PER_BATCH / (self.frames * len(self.placement.base)) // 16, 1, 32))


def write_dataset(
    out: Path, recipe: Recipe, count: int, scheduler: str | None, advance: Callable[[int], None]
) -> int:
    """Returns how many of the faults are unstable. `advance` is told of each batch's count."""
    if out.is_dir():
        raise InputError(f"{out} is a folder: name the file to write, such as {out / 'faults.npz'}")
    parts = out.with_name(f"{out.name}.{_fingerprint(recipe, count)}.parts")
    batches, unstable = -(-count // recipe.batch_size), 0
    for batch in run_batches(partial(_make_batch, recipe, count), batches, scheduler, parts):
        unstable += int(batch["unstable"].sum())
        advance(len(batch["unstable"]))
    _join([batch_file(parts, k) for k in range(batches)], count, _description(recipe), parts / "whole")
    (parts / "whole").replace(out)
    shutil.rmtree(parts)
    return unstable


def _make_batch(recipe: Recipe, count: int, number: int) -> Batch:
    placement, rate = recipe.placement, recipe.rate_fps
    size = min(recipe.batch_size, count - number * recipe.batch_size)
    faults = draw(placement.case, size, [recipe.seed, number], recipe.ranges)
    first_s = np.ceil((faults.clear_s - _BEFORE_CLEARING_S) * rate) / rate
    last_s = first_s + (recipe.frames - 1) / rate
    runs = simulate(
        placement.case, faults, placement, last_s, record_from_s=first_s, rate_fps=rate, workers=1
    )
    times_s = np.column_stack([faults.start_s - _BEFORE_CLEARING_S, runs.frames_s])
    exact = np.concatenate([runs.before[:, None], runs.phasors], axis=1)
    measured = measure(placement, exact, times_s, np.random.default_rng([recipe.seed, number, 1]))
    described = ("line", "position", "x_fault", "start_s", "clear_s", "level", "in_service")
    labels = ("unstable", "slip_s", "max_spread_deg", "ahead")
    return (
        {"before": measured[:, 0], "phasors": measured[:, 1:], "frames_s": runs.frames_s}
        | {name: getattr(faults, name) for name in described}
        | {name: getattr(runs, name) for name in labels}
    )


def _description(recipe: Recipe) -> Batch:
    placement, case = recipe.placement, recipe.placement.case
    made = {"grid": case.name, "simplified": dict(case.simplified), "seed": recipe.seed}
    return {
        "format": np.array(FORMAT),
        "recipe": np.array(json.dumps(made | {"rate_fps": recipe.rate_fps, "ranges": asdict(recipe.ranges)})),
        "channels": np.array([f"{pmu}.{channel}" for pmu, channel in placement.layout.channels]),
        "base": placement.base,
        "branches": np.array([case.branch_name(k) for k in range(len(case.branches))]),
        "machines": np.array(case.machine_names),
    }


def _fingerprint(recipe: Recipe, count: int) -> str:
    """A hash of all that decides the faults, so that a run resumes only from its own batches."""
    case = recipe.placement.case
    values = [count, *_description(recipe).values(), *(getattr(case, field.name) for field in fields(case))]
    parts = (value.tobytes() if isinstance(value, np.ndarray) else repr(value).encode() for value in values)
    return hashlib.sha256(b"".join(parts)).hexdigest()[:12]


def _join(files: list[Path], count: int, description: Batch, out: Path) -> None:
    """One batch's array at a time, since the whole need not fit in memory."""

    def read(path: Path, name: str) -> Array:
        with np.load(path) as batch:
            return np.ascontiguousarray(batch[name])

    with np.load(files[0]) as batch:
        first = dict(batch)
    with zipfile.ZipFile(out, "w") as archive:
        for name, value in description.items():
            with archive.open(f"{name}.npy", "w") as member:
                np.save(member, value)
        for name, value in first.items():
            header = {"descr": value.dtype.str, "fortran_order": False, "shape": (count, *value.shape[1:])}
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array_header_1_0(member, header)
                for path in files:
                    member.write(read(path, name).data.cast("B"))
