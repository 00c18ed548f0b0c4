"""Turns a user's settings into what is done to the frames' values, and to their delivery."""

from collections.abc import Callable, Mapping

from tsadaemon.frames.degrade import Degradation
from tsadaemon.frames.delivery import Delivery
from tsadaemon.grading.conditions import some_of
from tsadaemon_replay.knobs import DATA_KNOBS, Setting

_ONSET_S = 0.55  # after the detector is armed, and before a simulated fault


def degradations_of(
    settings: Mapping[str, Setting], pmus: int, spell: Callable[[str], str] = str
) -> tuple[Degradation, Delivery]:
    """For a stream of `pmus` PMUs. `spell` gives a knob's name as the user wrote it."""
    values = {name: DATA_KNOBS[name].read(spell(name), setting, pmus) for name, setting in settings.items()}
    amount = dict.fromkeys(DATA_KNOBS, 0.0) | {
        "affected_pmus": some_of(pmus),
        "onset": _ONSET_S,
        "glitch": Degradation.glitch_s,
        "decimate": 1,
    }
    amount |= values
    degradation = Degradation(
        missing_pmus=int(amount["missing_pmus"]),
        packet_loss=amount["packet_loss"],
        late_pmus=int(amount["affected_pmus"]) if amount["time_offset"] else 0,
        time_offset_s=amount["time_offset"],
        off_clock_pmus=int(amount["affected_pmus"]) if amount["clock_error"] else 0,
        clock_error_s=amount["clock_error"],
        frozen_pmus=int(amount["frozen_pmus"]),
        dead_vts=int(amount["dead_vts"]),
        dropouts=int(amount["dropouts"]),
        flipped_pmus=int(amount["flipped_pmus"]),
        halved_pmus=int(amount["halved_pmus"]),
        held_pmus=int(amount["held_pmus"]),
        one_channel=bool(amount["one_channel"]),
        glitch_s=amount["glitch"],
        stepped_clocks=int(amount["clock_step"] > 0),
        clock_step_s=amount["clock_step"],
        gap_s=amount["gap"],
        onset_s=amount["onset"],
        rate_divisor=int(amount["decimate"]),
        m_class=bool(amount["m_class"]),
    )
    return degradation, Delivery(amount["jitter"], amount["duplicates"], amount["reordering"])
