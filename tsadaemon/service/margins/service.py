"""Keeps the live margins up to date, with two loops.

One sends the latest quiet frames to the screening process every second, and publishes its answer. The other
publishes `unknown` whenever that answer no longer holds: after a disturbance, or when the data is stale.
"""

import asyncio
import math
import time
from collections.abc import Callable

import msgspec
import numpy as np

from tsadaemon.assess.health import Health
from tsadaemon.assess.message import EventMessage, iso_time, time_ns
from tsadaemon.frames.recording import MISSING, NS
from tsadaemon.service import backoff
from tsadaemon.service.intake.intake import Intake
from tsadaemon.service.logs import Throttle
from tsadaemon.service.margins.hysteresis import Hysteresis
from tsadaemon.service.margins.protocol import Answer, Job
from tsadaemon.service.margins.publisher import Publisher
from tsadaemon.service.margins.screener import Screener, ScreenerFailed
from tsadaemon.stability.margins.message import Margins
from tsadaemon.stability.margins.operating_point import SPAN_S
from tsadaemon.stability.margins.site import Site

PERIOD_S = 1.0
# A result is valid for this long after its data. On a large grid it is valid for a few screenings' time.
VALID_S = 10
_STEPS_VALID, _LONGEST_VALID_S = 3, 60
_REPEAT_UNKNOWN_S = 5.0
_OLDEST_DATA_S = 10.0
_SHORTEST_NS = 9 * NS // 10  # of quiet data: in less, the peak of a swing would pass for a steady state
_SETTLING_NS = NS // 10  # after a switching, for the PMUs' filters


class MarginsService:
    def __init__(
        self, intake: Intake, publisher: Publisher, site: Site, health: Callable[[], Health]
    ) -> None:
        self.site, self.publisher = site, publisher
        self.screener = Screener(lambda: intake.live.pipeline.verdict_due)
        self.step_s = 0.0  # how long the last screening took
        self._intake, self._health = intake, health
        self._hysteresis = Hysteresis()
        self._disturbed_ns = 0  # the last switching
        self._is_disturbed = False  # nothing has been screened since then
        self._event: EventMessage | None = None  # the last revision of the one that is open
        self._renew_s = self._stands_until_s = -math.inf
        self._failures = 0
        self._failure: str | None = None
        self._log = Throttle("the screening failed")

    @property
    def current(self) -> Margins:
        return self.publisher.current

    def problem(self, now_s: float) -> str | None:
        return self._failure or self.publisher.problem()

    def observe(self, message: EventMessage) -> None:
        """A switching on the live grid voids the margins, and any screening under way."""
        self._event, when = None if message.outcome else message, message.last_switching_time
        if when and message.disturbances and time_ns(when) != self._disturbed_ns:
            self._disturbed_ns, self._is_disturbed = time_ns(when), True
            if self.current.state != "unknown":
                asyncio.get_running_loop().call_soon(self._say_unknown, "The grid has just been disturbed.")
        elif self.current.state == "secure" and (trouble := _rotor_trouble(self._event)):
            asyncio.get_running_loop().call_soon(self._say_unknown, trouble)

    async def run(self) -> None:
        try:
            async with asyncio.TaskGroup() as group:
                group.create_task(self._keep_screening())
                group.create_task(self._keep_checking())
        finally:
            await self.screener.close()

    async def _keep_checking(self) -> None:
        """Withdraw a result when its data grows old, even if the next screening is still under way."""
        obstacle = None
        while True:
            now_s, is_known = time.monotonic(), self.current.state != "unknown"
            gone, obstacle = obstacle, self._obstacle()
            if obstacle and (is_known or obstacle != self.current.reason):
                self._say_unknown(obstacle)
            elif not obstacle and self.current.reason == gone:
                self._say_unknown("Screening has begun.")
            elif now_s > self._stands_until_s and is_known:
                self._say_unknown("The screening is not keeping up.")
            elif now_s > self._renew_s and not is_known:
                self._say_unknown(obstacle or self._failure or self.current.reason)
            await asyncio.sleep(PERIOD_S / 2)

    async def _keep_screening(self) -> None:
        while True:
            began_s = time.monotonic()
            if not self._obstacle() and not self._intake.live.pipeline.verdict_due:
                try:
                    await self._screen(began_s)
                except Exception as error:  # no failure of the margins may stop the verdicts
                    await self._fail(str(error) if isinstance(error, ScreenerFailed) else repr(error))
            elif not self._intake.config.margins.enabled:
                self._failure = None
                await self.screener.close()
            period_s = PERIOD_S / 4 if self.current.state == "unknown" and self._is_disturbed else PERIOD_S
            await asyncio.sleep(max(began_s + period_s - time.monotonic(), PERIOD_S / 50))

    async def _fail(self, cause: str) -> None:
        self._failures += 1
        self._failure = f"The margins' screening process failed: {cause}."
        self._log.warn(cause=cause)
        self._say_unknown(self._failure)
        await self.screener.close()
        await asyncio.sleep(backoff.delay_s(self._failures, PERIOD_S, 60))

    def _obstacle(self) -> str | None:
        """Why the live data gives no margins, whatever the screening might find."""
        intake, health = self._intake, self._health()
        inspection = intake.live.pipeline.inspection
        if not intake.config.margins.enabled:
            return "Margins are turned off: see `margins.enabled`."
        if intake.bundle is None:
            return "With no bundle there is no grid to screen."
        if health.state == "blind" or health.newest_ns is None:
            return health.reason
        if intake.live.pipeline.slipping:
            return "A machine has slipped."
        if self._event and any(
            one.kind == "fault" and not one.clear_time for one in self._event.disturbances
        ):
            return "A fault is on."
        if abs(time.time_ns() - health.newest_ns) > _OLDEST_DATA_S * NS:
            return "The data is stale, or its clock or this host's is wrong."
        return next(iter(inspection.doubts), None) if inspection else None

    async def _screen(self, began_s: float) -> None:
        intake, disturbed_ns, site = self._intake, self._disturbed_ns, self.site
        bundle, recent = intake.bundle, intake.live.pipeline.recent(SPAN_S)
        if bundle is None or not len(recent):
            return
        if disturbed_ns <= recent.t_ns[-1]:  # else the data's clock has gone back since
            recent = recent[recent.t_ns >= min(disturbed_ns + _SETTLING_NS, recent.t_ns[-1])]
        if recent.t_ns[-1] - recent.t_ns[0] < _SHORTEST_NS:
            return
        layout = bundle.placement.layout
        frozen = {pmu for found in self._health().findings if found.kind == "frozen" for pmu in found.pmus}
        is_frozen = np.array([pmu in frozen for pmu in layout.pmus])[layout.pmu_of]
        phasors = np.where(is_frozen, np.complex64(MISSING), recent.in_layout(layout).phasors)
        job = Job(recent.t_ns.copy(), phasors, iso_time(recent.t_ns[-1]), self._is_disturbed)
        answer = await self.screener.ask(bundle, site, intake.config.margins.nice, job)
        self._failures, self._failure = 0, None
        last_step_s, self.step_s = self.step_s, time.monotonic() - began_s
        if disturbed_ns == self._disturbed_ns and site is self.site and not self._obstacle():
            self._is_disturbed &= not answer.margins.total
            lasts_s = min(max(VALID_S, _STEPS_VALID * max(self.step_s, last_step_s)), _LONGEST_VALID_S)
            self._say(answer, began_s + lasts_s, recent.test)

    def _say(self, answer: Answer, until_s: float, test: bool) -> None:
        now_s = time.monotonic()
        if until_s - now_s < 1:
            self._say_unknown("The screening is not keeping up.")
            return
        margins = self._hysteresis.applied(answer.margins, answer.has_bad_data, now_s)
        if margins.state == "secure" and (trouble := _rotor_trouble(self._event)):
            margins = msgspec.structs.replace(margins, state="unknown", reason=trouble)
        self._renew_s = self._stands_until_s = until_s - PERIOD_S / 2
        self._publish(msgspec.structs.replace(margins, test=test), math.ceil(until_s - now_s))

    def _say_unknown(self, reason: str) -> None:
        self._renew_s = time.monotonic() + _REPEAT_UNKNOWN_S
        self._publish(Margins(state="unknown", reason=reason, test=self.current.test), VALID_S)

    def _publish(self, margins: Margins, valid_s: int) -> None:
        aged = msgspec.structs.replace(margins, snapshot_age_s=self._intake.snapshot_age_s)
        self.publisher.publish(aged, valid_s)


def _rotor_trouble(event: EventMessage | None) -> str | None:
    """Why the grid cannot be called secure. The screening may mistake a drift or a small swing for rest."""
    if event is None:
        return None
    if event.verdict == "unstable":
        return "A warning of instability stands."
    kinds = (one.kind for one in event.hazards if one.kind in ("drift", "island", "oscillation"))
    return next((f"The grid is not at rest: the hazard '{kind}' stands." for kind in kinds), None)
