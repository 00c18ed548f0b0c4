"""Hysteresis for the margins' state, so that noise does not make it flap.

The state gets worse at once. It returns to `secure` only when the worst margin has been `CLEAR_BY_MS` or
more, on good data, for some seconds. `Problems` keeps that time.
"""

import msgspec

from tsadaemon.service.status.problems import Problem, Problems
from tsadaemon.stability.margins.message import Margins
from tsadaemon.stability.margins.report import described

CLEAR_BY_MS = 3  # more than noise moves a critical clearing time


class Hysteresis:
    def __init__(self) -> None:
        self._problems = Problems()
        self._problems.update({}, 0.0)  # so that the first result is held like any other

    def applied(self, margins: Margins, has_bad_data: bool, now_s: float) -> Margins:
        worst = margins.worst
        spare_ms = worst.margin_ms if worst else None
        is_close = spare_ms is not None and spare_ms < CLEAR_BY_MS and "insecure" in self._problems.raised
        present = {"insecure": margins.state == "insecure" or is_close, "bad-data": has_bad_data}
        self._problems.update(
            {kind: Problem(margins.reason, urgent=True) for kind, on in present.items() if on}, now_s
        )
        raised = self._problems.raised
        if margins.state != "secure" or not raised:
            return margins
        if "insecure" in raised:
            closest = (
                f" The closest is {described(worst)}, with {spare_ms} ms to spare."
                if worst and spare_ms is not None
                else ""
            )
            reason = f"Every contingency holds again, but not yet by enough or for long enough.{closest}"
            return msgspec.structs.replace(margins, state="insecure", reason=reason)
        return msgspec.structs.replace(margins, state="unknown", reason=raised["bad-data"].text)
