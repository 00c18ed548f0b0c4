"""From one event's history to a verdict."""

from collections.abc import Sequence

import msgspec
import numpy as np

from tsadaemon.assess import reasons
from tsadaemon.assess.bundle import Bundle
from tsadaemon.assess.evidence import POOR_MACHINE_RESIDUAL, EventAnalysis, Evidence
from tsadaemon.assess.fusion import Fusion, indicators_of
from tsadaemon.assess.message import Assessment, Forecast, Scores
from tsadaemon.assess.wording import aftermath
from tsadaemon.detection.disturbance import Disturbance
from tsadaemon.detection.switchings import has_island
from tsadaemon.estimation.history import EventHistory
from tsadaemon.estimation.observation import Observation
from tsadaemon.estimation.pre_fault import TooLittleData
from tsadaemon.frames.recording import NS
from tsadaemon.grid.simulator import HORIZON_S
from tsadaemon.stability.look_ahead import LADDER

_LEAST_AHEAD_S = 3.0  # later looks reach past the horizon, since a slip just after it is as bad
_MARGIN_IF_UNMODELLED = 1.0  # twice the swing must hold
_MOST_LEARNT = 3  # disturbances in one event that training shows the networks


class Assessor:
    """One for each history. A fault that is still on is assessed as if it cleared at the last frame."""

    def __init__(self, bundle: Bundle, history: EventHistory) -> None:
        self._bundle, self._fusion, self.history = bundle, Fusion.of(bundle.fusion), history
        self._analysis = EventAnalysis(history, bundle.window_s)

    def prepare(self, until_ns: int, disturbances: Sequence[Disturbance]) -> None:
        """Do ahead of time what the frames so far allow. The verdict is the same without it, only later."""
        if disturbances and self.history.fault_on_ns is None:
            seen = self._analysis.observe(until_ns)
            self._analysis.prepare(seen, self._end_s(seen, disturbances))

    def assess(self, until_ns: int, disturbances: Sequence[Disturbance]) -> Assessment:
        try:
            evidence, scores = self.gather(until_ns, disturbances)
        except TooLittleData as lack:
            return Assessment("unassessable", reasons.cannot_assess(disturbances, str(lack)))
        return self._decide(evidence, scores, disturbances)

    def gather(self, until_ns: int, disturbances: Sequence[Disturbance]) -> tuple[Evidence, Scores]:
        seen = self._analysis.observe(until_ns)
        evidence = self._analysis.examine(seen, self._end_s(seen, disturbances))
        if not self._networks_apply(seen, disturbances):
            return evidence, Scores()
        return evidence, self._bundle.ensemble.score(seen.t_s - seen.edges_s[-1], seen.phasors)

    def _end_s(self, seen: Observation, disturbances: Sequence[Disturbance]) -> float:
        """Of the look-ahead. The breakers that clear a fault do not start the horizon again."""
        cleared = {one.clear_ns for one in disturbances}
        start_ns = max(one.t_ns for one in disturbances if one.t_ns not in cleared)
        horizon_s: float = self.history.before.quiet.seconds(start_ns) + HORIZON_S
        return max(horizon_s, float(seen.t_s[-1]) + _LEAST_AHEAD_S)

    def _networks_apply(self, seen: Observation, disturbances: Sequence[Disturbance]) -> bool:
        """They know one fault at most, with one further loss, seen just after the last switching."""
        bundle, kinds = self._bundle, [one.kind for one in disturbances]
        is_plain = kinds in (["fault"], ["fault", "branch-open"])
        is_learnt = kinds.count("fault") <= 1 and "branch-close" not in kinds and len(kinds) <= _MOST_LEARNT
        is_fresh = not seen.fault_on and seen.t_s[-1] - seen.edges_s[-1] < 2 * bundle.window_s
        is_whole = not (any(one.in_gap for one in disturbances) or has_island(bundle.case, seen.topology))
        return (
            (is_plain or (is_learnt and not bundle.outdated))
            and is_fresh
            and is_whole
            and bundle.networks_fit
        )

    def _decide(self, evidence: Evidence, scores: Scores, disturbances: Sequence[Disturbance]) -> Assessment:
        case, seen, outlook = self._bundle.case, evidence.observation, evidence.outlook
        poor_fit = reasons.poor_fit(case, evidence)
        if evidence.motors or evidence.fit.controls.argmax(axis=1).any():
            scores = Scores()  # the networks know the model as it is filed
        judged = self._fusion.judge(indicators_of(evidence, scores.ensemble), self._flaws(seen), poor_fit)
        verdict, doubts = judged.verdict, judged.doubts
        if evidence.may_be_on and verdict != "unstable":
            verdict, doubts = "uncertain", ["the fault may still be on, as with a stuck breaker", *doubts]
        elif verdict == "stable" and self._needs_wider_margin(evidence):
            verdict, doubts = "uncertain", [poor_fit]

        origin_ns = evidence.before.quiet.origin_ns
        after = "even if the fault is cleared now" if seen.fault_on else aftermath(disturbances, case)
        ahead = case.buses_of(outlook.ahead)
        peak_deg = float(np.degrees(outlook.peak_rad))
        if verdict == "stable":
            reason = reasons.will_hold(peak_deg, after)
        elif verdict == "unstable" and outlook.slip_s is not None:
            behind = case.buses_of(~outlook.ahead & ~np.isnan(outlook.angles_rad[0]))
            reason = reasons.will_slip(ahead, behind, outlook.slip_s - seen.t_s[-1], after)
        elif verdict == "unstable":
            reason = f"The machines will probably lose synchronism, {after}."
        else:
            why = doubts[0] if doubts else reasons.why_undecided(case, evidence)
            reason = f"The machines may lose synchronism {after}: {why}."
        if not self._bundle.networks_fit:
            reason += " The look-ahead judges alone: the networks were not trained on this topology."
        return Assessment(
            verdict,
            reason,
            judged.p_unstable,
            Scores(scores.fl_cnn, scores.tcn_gru, scores.ensemble, judged.lookahead),
            msgspec.structs.replace(self.history.quality(), doubts=doubts),
            round(peak_deg, 1),
            None if outlook.slip_s is None else origin_ns + round(outlook.slip_s * NS),
            ahead or None,
            Forecast(origin_ns + (outlook.times_s * NS).astype(np.int64), np.degrees(outlook.angles_rad)),
        )

    def _needs_wider_margin(self, evidence: Evidence) -> bool:
        """A machine that no parameters fit has the wrong kind of model, so later swings may grow."""
        is_unmodelled = (evidence.fit.residuals[self._bundle.case.has_rotor] > POOR_MACHINE_RESIDUAL).any()
        return bool(is_unmodelled and evidence.outlook.ladder[LADDER <= _MARGIN_IF_UNMODELLED].any())

    def _flaws(self, seen: Observation) -> list[str]:
        """What rules out `stable`, however small the probability."""
        flaws = []
        if has_island(self._bundle.case, seen.topology):
            flaws.append("the grid has split, and only its main part is assessed")
        if self.history.slow_filter:
            flaws.append("the PMUs settle too slowly for this window, as M-class ones do")
        if not seen.fault_on and seen.is_last[seen.rows].sum() < 2:
            flaws.append("too few frames came after the last switching")
        return flaws
