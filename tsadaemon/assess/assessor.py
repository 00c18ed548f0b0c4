"""From one event's recording to a verdict."""

from dataclasses import replace
from functools import partial

import msgspec
import numpy as np

from tsadaemon.assess import reasons
from tsadaemon.assess.bundle import Bundle
from tsadaemon.assess.evidence import Evidence, Examiner, TooLittleData
from tsadaemon.assess.fusion import Fusion, signs_of
from tsadaemon.assess.message import Assessment, Forecast, Scores
from tsadaemon.cores import side_by_side
from tsadaemon.estimation.fault import Fault
from tsadaemon.estimation.lead_in import lead_in_end_ns
from tsadaemon.estimation.observation import Observation
from tsadaemon.frames.recording import NS, Recording


class Assessor:
    """One for each event. Recordings are in the bundle's layout, and run from the lead-in."""

    def __init__(self, bundle: Bundle) -> None:
        self._bundle, self._fusion = bundle, Fusion.of(bundle.fusion)
        self._examiner: Examiner | None = None
        self._prepared_for = 0

    def prepare(self, recording: Recording, faults: list[Fault]) -> None:
        """Do ahead of time what the rows so far allow. The verdict is the same without it, only later."""
        examiner = self._examiner_for(recording, faults[0])
        if faults[-1].clear_ns is not None:
            examiner.observe(recording, faults)

    def assess(self, recording: Recording, faults: list[Fault]) -> Assessment:
        try:
            evidence, scores = self.gather(recording, faults)
        except TooLittleData as lack:
            return Assessment("unassessable", f"The fault cannot be assessed: {lack}.")
        return self._decide(evidence, scores, faults)

    def assess_clearing_now(self, recording: Recording, faults: list[Fault]) -> Assessment:
        """What would happen if the last fault, which is still on, cleared at the last row."""
        return self.assess(recording, [*faults[:-1], replace(faults[-1], clear_ns=None)])

    def gather(self, recording: Recording, faults: list[Fault]) -> tuple[Evidence, Scores]:
        examiner, clear_ns = self._examiner_for(recording, faults[0]), faults[-1].clear_ns
        seen = examiner.observe(recording, faults)
        if clear_ns is None:
            return examiner.examine(seen, faults), Scores()
        after_s = seen.t_s - examiner.before.lead_in.seconds(clear_ns)
        return side_by_side(
            partial(examiner.examine, seen, faults),
            partial(self._bundle.ensemble.score, after_s, seen.phasors),
        )

    def _examiner_for(self, recording: Recording, first: Fault) -> Examiner:
        # The triggers refine the start as frames arrive; only the rows that it puts in the lead-in matter.
        end_ns = lead_in_end_ns(recording, first, self._bundle.case.nominal_hz)
        if self._examiner is None or end_ns != self._prepared_for:
            self._examiner = Examiner(self._bundle.placement, self._bundle.prior, recording, end_ns)
            self._prepared_for = end_ns
        return self._examiner

    def _decide(self, evidence: Evidence, scores: Scores, faults: list[Fault]) -> Assessment:
        case, seen, outlook = self._bundle.case, evidence.observation, evidence.outlook
        # The networks know one fault, seen just after its clearing; anything later is the look-ahead's.
        in_window = len(faults) == 1 and seen.t_s[-1] - seen.edges_s[-1] < 2 * self._bundle.window_s
        signs = signs_of(evidence, scores.ensemble if in_window else None)
        judged = self._fusion.judge(signs, _flaws(seen, faults))
        verdict, doubts = judged.verdict, judged.doubts
        if evidence.may_be_on and verdict != "unstable":
            verdict, doubts = "uncertain", ["the fault may still be on, as with a stuck breaker", *doubts]

        topology, origin_ns = seen.explanation.topologies[0], evidence.before.lead_in.origin_ns
        after = reasons.aftermath(case, topology.tripped, faults[-1].clear_ns is None)
        ahead = case.buses_of(outlook.ahead)
        peak_deg = float(np.degrees(outlook.peak_rad))
        if verdict == "stable":
            reason = reasons.will_hold(peak_deg, after)
        elif verdict == "unstable" and outlook.slip_s is not None:
            behind = case.buses_of(~outlook.ahead & topology.online)
            reason = reasons.will_slip(ahead, behind, outlook.slip_s - seen.t_s[-1], after)
        elif verdict == "unstable":
            reason = f"The machines will probably lose synchronism, {after}."
        else:
            why = doubts[0] if doubts else "the swing is too close to the limit to call"
            reason = f"The machines may lose synchronism {after}: {why}."
        return Assessment(
            verdict,
            reason,
            judged.p_unstable,
            Scores(scores.fl_cnn, scores.tcn_gru, scores.ensemble, judged.lookahead),
            msgspec.structs.replace(seen.quality, doubts=doubts),
            None if topology.tripped is None else case.branch_buses(topology.tripped),
            None if topology.tripped is None else case.branches[topology.tripped].circuit,
            round(peak_deg, 1),
            None if outlook.slip_s is None else origin_ns + round(outlook.slip_s * NS),
            ahead or None,
            Forecast(origin_ns + (outlook.times_s * NS).astype(np.int64), np.degrees(outlook.angles_rad)),
        )


def _flaws(seen: Observation, faults: list[Fault]) -> list[str]:
    """What rules out `stable`, however small the probability."""
    flaws = []
    if faults[0].slow_filter:
        flaws.append("the PMUs settle too slowly for this window, as M-class ones do")
    if faults[-1].clear_ns is not None and seen.is_last.sum() < 2:
        flaws.append("too few frames came after the clearing")
    return flaws
