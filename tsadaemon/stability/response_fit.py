"""Fits each plant's model to the current that it gave during an event: nonlinear least squares.

With r the gap between the simulated and the measured current, Gauss-Newton steps find the θ that minimises

    J = Σ |r|² / σ² + Σ (θ / σθ)²

θ holds the unknowns of `PlantVariants`, and σθ allows what good files are out by, and any inertia.
"""

import numpy as np

from tsadaemon.arrays import Floats, Phasors
from tsadaemon.stability.fitting import Controls
from tsadaemon.stability.plant_variants import PlantVariants
from tsadaemon.stability.terminal_records import TerminalRecords

_INERTIA_STARTS = (0.0, -0.45, 0.45, -0.9, 0.9)
_STEPS, _LONGEST_MOVE, _FARTHEST = 7, 0.4, 1.2
# Errors are alike from frame to frame, so each block of time counts as one reading. σ allows for the noise,
# for a share of the response that no model has right, and for a floor, per unit of the plant's rating.
_BLOCK_S, _TOLERATED, _FLOOR_PU = 0.1, 0.03, 0.002
_LEAST_SWING_S = 1.0  # in less, a swinging power may happen to look flat
_WIND_UP, _WIND_UP_RATES = 0.25, (0.0, 0.7)  # reactive current for each pu of a dip; its decays, a second


class ResponseFit:
    """Currents are per unit of each plant's rating, and their sizes are root mean squares over the event.

    By plant: the size of its `response`, of the `filed_gap` that its files leave, and of the `noise`.
    By [controls, plant]: J as `costs`, the gap `left`, θ as `errors`, their `spreads`, and the `angles`.
    """

    def __init__(self, records: TerminalRecords) -> None:
        self._records, self.variants = records, PlantVariants(records)
        self._against_voltage = np.exp(-1j * np.angle(records.voltages.T))
        ratings = np.array([machine.rating for machine in records.case.machines])
        self._measured = (records.currents / ratings).T
        self._starts = np.flatnonzero(np.diff(records.t_s // _BLOCK_S, prepend=-1))
        self._counts = np.add.reduceat(records.is_usable.T, self._starts, axis=1, dtype=int)
        self.readings = np.count_nonzero(self._counts, axis=1)
        self._filed = self.variants.run(np.zeros((1, *self.variants.sigmas.shape)))[0][0, Controls.AS_FILED]

        steady = (self._measured * self._against_voltage)[:, :1] / self._against_voltage
        self.response = self._size(self._in_blocks(self._measured - steady))
        self.filed_gap = self._size(self._in_blocks(self._filed - self._measured))
        steps = abs(np.diff(self._filed - self._measured, prepend=0, axis=1))
        scatter = np.array(
            [np.median(one[usable]) for one, usable in zip(steps, records.is_usable.T, strict=True)]
        )
        scatter = np.nan_to_num(scatter, nan=1.0)
        variance = scatter[:, None] ** 2 / self._counts.clip(1) + _FLOOR_PU**2
        self.noise = np.sqrt(np.median(variance, axis=1))
        self._weights = (self._counts > 0) / np.sqrt(variance + (_TOLERATED * self.response[:, None]) ** 2)
        self._forgiving = self._forgiving_wind_up()
        self._minimise(self._with_best_inertia())

    def _forgiving_wind_up(self) -> Floats:
        """[plant, block, block]: whitens weighted reactive currents, given a slow error of unknown size.

        A regulator that meets a limit during a dip leaves it in a state that blurred frames cannot fix. Under
        playback no feedback then corrects its integrator, so the error stays.
        """
        sizes = abs(self._records.voltages)
        shapes = np.exp(-np.outer(self._records.t_s[self._starts], _WIND_UP_RATES))
        slow = (_WIND_UP * (sizes[0] - sizes.min(axis=0))[:, None] * self._weights)[..., None] * shapes
        values, vectors = np.linalg.eigh(slow @ slow.swapaxes(1, 2))
        return np.asarray(vectors / np.sqrt(1 + values[:, None]) @ vectors.swapaxes(1, 2))

    def _gaps(self, currents: Phasors) -> Phasors:
        """r / σ, as [..., plant, block]."""
        gaps = self._in_blocks(currents - self._measured) * self._weights
        return np.asarray(gaps.real + 1j * (self._forgiving @ gaps.imag[..., None])[..., 0])

    def _with_best_inertia(self) -> Floats:
        """The steps must start near the right inertia, since a swing's phase gives J many minima."""
        errors = np.multiply.outer(_INERTIA_STARTS, self.variants.is_inertia)
        left = self._size(self._gaps(self.variants.run(errors)[0]))
        best = np.nan_to_num(left, nan=np.inf).argmin(axis=0)
        return np.asarray(np.take_along_axis(errors, best[None, ..., None], axis=0)[0])

    def _in_blocks(self, currents: Phasors) -> Phasors:
        turned = np.where(self._records.is_usable.T, currents * self._against_voltage, 0)
        return np.asarray(np.add.reduceat(turned, self._starts, axis=-1) / self._counts.clip(1))

    def _size(self, blocks: Phasors) -> Floats:
        return np.asarray(np.sqrt((abs(blocks) ** 2).sum(axis=-1) / self.readings))

    def _minimise(self, errors: Floats) -> None:
        """A step that raises J is taken back and halved."""
        variants, shape = self.variants, errors.shape[:2]
        precision, changes = variants.sigmas**-2.0, np.vstack([0 * variants.probes, np.diag(variants.probes)])
        self.errors, self.spreads, step = errors, np.full(errors.shape, np.inf), np.zeros(errors.shape)
        self.costs, self.left = np.full((2, *shape), np.inf)
        self.angles = np.full((*shape, len(self._records.t_ns)), np.nan)
        for _ in range(_STEPS):
            tried = (self.errors + step).clip(-_FARTHEST, _FARTHEST)
            currents, angles = variants.run(tried + changes[:, None, None])
            weighted = self._gaps(currents)
            gaps = weighted.view(float)
            left = self._size(weighted[0] / np.where(self._weights, self._weights, 1))
            costs = (gaps[0] ** 2).sum(axis=-1) + (tried**2 * precision).sum(axis=-1)
            better = (costs < self.costs) & np.isfinite(gaps).all(axis=(0, 3))
            gaps = np.where(better[..., None], gaps, 0)
            slopes = np.moveaxis(gaps[1:] - gaps[0], 0, 2) / variants.probes[:, None]
            normal = slopes @ slopes.swapaxes(2, 3) + precision[..., None] * np.eye(len(variants.probes))
            covariance = np.linalg.inv(normal)
            gradient = slopes @ gaps[0, ..., None] + (tried * precision)[..., None]
            full = -(covariance @ gradient)[..., 0]
            full /= (abs(full).max(axis=-1, keepdims=True) / _LONGEST_MOVE).clip(1)
            step = np.where(better[..., None], full, step / 2)
            self.errors[better], self.costs[better] = tried[better], costs[better]
            self.left[better], self.angles[better] = left[better], angles[0][better]
            self.spreads[better] = np.sqrt(np.diagonal(covariance, axis1=2, axis2=3))[better]

    def power_swings(self, plant: int) -> tuple[float, float]:
        """Measured and as filed. A rotor's active power swings with the grid, and an inverter's stays put."""
        voltages = abs(self._records.voltages.T)
        before = (voltages * self._measured * self._against_voltage)[plant, 0].real
        is_calm = (self._counts[plant] > 0) & (abs(self._in_blocks(self._records.voltages.T)[plant]) > 0.9)
        if is_calm.sum() * _BLOCK_S < _LEAST_SWING_S:
            return 0.0, 0.0
        measured, filed = (
            float(np.linalg.norm(self._in_blocks(voltages * one)[plant].real[is_calm] - before))
            / int(is_calm.sum()) ** 0.5
            for one in (self._measured, self._filed)
        )
        return measured, filed
