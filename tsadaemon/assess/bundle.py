"""A bundle: one folder with all that is needed to assess faults on one grid with one set of PMUs."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np

from tsadaemon.arrays import Floats, Phasors
from tsadaemon.assess.critical_machines import CriticalMachines
from tsadaemon.assess.ensemble import Ensemble
from tsadaemon.assess.features import Features
from tsadaemon.assess.normalisation import Normalisation
from tsadaemon.errors import InputError
from tsadaemon.estimation.reconfiguration import has_other_topology
from tsadaemon.estimation.snapshot import Snapshot, own_snapshot
from tsadaemon.files import write_atomically
from tsadaemon.grid.case import Case
from tsadaemon.grid.placement import Placement
from tsadaemon.grid.psse import read_case
from tsadaemon.grid.scenarios import Ranges

SHIPPED = Path(__file__).parents[1] / "bundles" / "ieee39"
FORMAT = 1
EQUATIONS = 2  # the simulator's; raised when a correction to a model changes which faults are unstable
MANIFEST, RAW, DYR, NETWORKS, ARRAYS = "bundle.json", "grid.raw", "grid.dyr", "networks.onnx", "arrays.npz"
WEIGHTS, REPORT = "weights.npz", "report.json"  # a verdict depends on neither
_CHECK_TOLERANCE = 0.005  # of a probability: far above what processors differ by
_HASH_DIGITS = 12


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    """The contents of `bundle.json`."""

    format: int = FORMAT
    name: str
    grid: str
    nominal_hz: float
    simplify: dict[str, str]
    pmus: Annotated[tuple[int, ...], msgspec.Meta(min_length=1)]
    rate_fps: Annotated[float, msgspec.Meta(ge=10, le=240)]
    window_s: Annotated[float, msgspec.Meta(ge=0.05, le=0.5)]
    critical_machines: Annotated[int, msgspec.Meta(ge=0)] = 0  # that the networks see; 0 for the whole grid
    ranges: Annotated[tuple[Ranges, ...], msgspec.Meta(min_length=1)]
    seed: int
    equations: int = 1  # those that its faults were simulated with
    adapted_from: str | None = None
    fusion: dict[str, float] = {}


@dataclass(frozen=True, eq=False)
class Bundle:
    folder: Path
    manifest: Manifest
    hash: str  # of every file that a verdict depends on
    case: Case
    placement: Placement
    ensemble: Ensemble
    ranges: tuple[Ranges, ...]  # the conditions it was trained for; it is graded on the first
    fusion: dict[str, float]  # weights and thresholds of the verdict; defaults stand in for any it lacks
    snapshot: Snapshot | None = None  # the state estimator's latest word; not stored
    trained: "Bundle | None" = None  # with a snapshot, whose grid may differ: the bundle as it was loaded

    @property
    def as_trained(self) -> "Bundle":
        return self.trained or self

    @cached_property
    def networks_fit(self) -> bool:
        """False where a snapshot has changed the busbars, or has equipment that the networks never saw."""
        return not has_other_topology(self.case, self.as_trained.case)

    @property
    def name(self) -> str:
        return self.manifest.name

    @property
    def label(self) -> str:
        return f"{self.name}@{self.hash}"

    @property
    def rate_fps(self) -> float:
        return self.manifest.rate_fps

    @property
    def window_s(self) -> float:
        return self.manifest.window_s

    @property
    def simplify(self) -> dict[str, str]:
        return self.manifest.simplify

    @property
    def outdated(self) -> bool:
        """Whether its networks learnt from equations that have since been corrected."""
        return self.manifest.equations < EQUATIONS

    @cached_property
    def prior(self) -> Snapshot:
        """What the grid is taken to be doing where no PMU sees it."""
        if self.snapshot and not (self.snapshot.is_old and self.networks_fit):
            return self.snapshot  # even an old one, where nothing else describes this topology
        own = own_snapshot(self.case, self.ranges[0].outages)
        return replace(own, is_old=True) if self.snapshot else own

    @property
    def grid_files(self) -> tuple[Path, Path]:
        return self.folder / RAW, self.folder / DYR

    @property
    def report(self) -> dict[str, Any]:
        """Empty where the bundle was never graded."""
        if not (self.folder / REPORT).exists():
            return {}
        with reading(self.folder, REPORT) as path:
            return msgspec.json.decode(path.read_bytes(), type=dict[str, Any])

    @cached_property
    def unfitness(self) -> str | None:
        """Why its own report says not to rely on it, and what to do. None if it is fit, or has no report."""
        try:
            report = self.report
        except InputError as error:
            return f"It is not known whether the bundle is fit to use, as {error}. Restore it and reload."
        if report.get("fit_to_use", True):
            return None
        why = "; ".join(report.get("objections", [])) or "its report says so"
        return (
            f"The bundle is not fit to use: {why}. Do not rely on its verdicts. Run `tsadaemon train` "
            "with more `--events`, or with the further PMUs that its report.md suggests."
        )


def load_bundle(path: Path | str | None = None) -> Bundle:
    """The shipped bundle by default. One that does not reproduce its own stored scores is refused."""
    folder = SHIPPED if path is None else Path(path).absolute()
    manifest, as_stored = _read_manifest(folder)
    digest = hashlib.sha256(as_stored)
    for name in (RAW, DYR, NETWORKS, ARRAYS):
        with reading(folder, name) as file:
            digest.update(file.read_bytes())
    try:
        case = replace(read_case(folder / RAW, folder / DYR, manifest.simplify), name=manifest.grid)
    except InputError as error:
        raise InputError(
            f"{RAW} or {DYR} in {folder} has changed since the bundle was made: {error}"
        ) from None
    placement = Placement(case, manifest.pmus)
    features = Features(placement, manifest.window_s, flows=not manifest.critical_machines)
    critical = critical_machines_of(manifest, features)
    with reading(folder, ARRAYS) as file, np.load(file) as stored:
        normalisation = Normalisation(stored["kept"], stored["mean"], stored["scale"], critical)
        calibration, t_s, phasors, expected = (
            stored[key] for key in ("calibration", "check_t_s", "check_phasors", "check_scores")
        )
    with reading(folder, NETWORKS) as file:
        ensemble = Ensemble(features, normalisation, file.read_bytes(), calibration)
    # The first release could misread what such equipment exchanges, and its features start from that.
    was_misread = manifest.equations == 1 and not manifest.simplify.keys().isdisjoint(
        ("DC", "FACTS", "MOTOR")
    )
    if not _reproduces(ensemble, t_s, phasors, expected, 1.0 if was_misread else _CHECK_TOLERANCE):
        raise InputError(
            f"the bundle in {folder} does not reproduce its stored scores, so one of its files was changed "
            "or damaged: restore it, or for a changed grid run `tsadaemon adapt --grid RAW DYR`"
        )
    short_hash = digest.hexdigest()[:_HASH_DIGITS]
    return Bundle(folder, manifest, short_hash, case, placement, ensemble, manifest.ranges, manifest.fusion)


def critical_machines_of(manifest: Manifest, features: Features) -> CriticalMachines | None:
    return CriticalMachines(features, manifest.critical_machines) if manifest.critical_machines else None


def write_manifest(folder: Path, manifest: Manifest) -> None:
    with write_atomically(folder / MANIFEST) as file:
        file.write(msgspec.json.format(msgspec.json.encode(manifest)) + b"\n")


def write_arrays(folder: Path, ensemble: Ensemble, check_t_s: Floats, check_phasors: Phasors) -> None:
    """The normalisation and calibration, and a few windows with the scores that they must get."""
    np.savez(
        folder / ARRAYS,
        kept=ensemble.normalisation.kept,
        mean=ensemble.normalisation.mean,
        scale=ensemble.normalisation.scale,
        calibration=ensemble.calibration,
        check_t_s=check_t_s,
        check_phasors=check_phasors,
        check_scores=ensemble.score_many(check_t_s, check_phasors),
    )


@contextmanager
def reading(folder: Path, name: str) -> Iterator[Path]:
    """Whatever goes wrong in reading one of a bundle's files is told as that file's fault."""
    try:
        yield folder / name
    except FileNotFoundError:
        raise InputError(f"the bundle in {folder} lacks {name}: copy the whole folder") from None
    except Exception as error:  # onnxruntime's errors have no common class
        raise InputError(f"{folder / name} cannot be read: {error}") from None


def _read_manifest(folder: Path) -> tuple[Manifest, bytes]:
    """Also its values as stored, which stay the same when a later version adds a key with a default."""
    if not (folder / MANIFEST).is_file():
        why = f"it has no {MANIFEST}" if folder.is_dir() else "there is no such folder"
        raise InputError(f"{folder} is not a bundle: {why}. `tsadaemon train --out DIR` makes one")
    with reading(folder, MANIFEST) as file:
        stored = msgspec.json.decode(file.read_text("utf-8-sig"), type=dict)
        if stored["format"] == FORMAT:
            return msgspec.convert(stored, Manifest), msgspec.json.encode(stored)
    raise InputError(
        f"the bundle in {folder} has format {stored['format']}, and this tsadaemon reads format {FORMAT}: "
        "use the version that made it, or train it again"
    )


def _reproduces(
    ensemble: Ensemble, t_s: Floats, phasors: Phasors, expected: Floats, tolerance: float
) -> bool:
    # The kernels do not check their indices, so the shapes come first.
    features, kept = ensemble.features, ensemble.normalisation.kept
    width = (ensemble.normalisation.critical or features).width
    if phasors.shape != (*t_s.shape, features.columns) or not 0 <= kept.min() <= kept.max() < width:
        return False
    if ensemble.input_shape != (len(features.instants_s), len(kept)):
        return False
    return bool(np.all(np.abs(ensemble.score_many(t_s, phasors) - expected) <= tolerance))
