import pytest

from tsadaemon.assess.wording import aftermath, with_bus_names
from tsadaemon.detection.disturbance import Disturbance


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("Machine 38 will slip in 38 ms.", "Machine 38 (ELM) will slip in 38 ms."),
        ("the loss of lines 26-29:2 and 3-4.", "the loss of lines 26-29:2 (OAK 2 to 29) and 3-4."),
        ("at buses 4, 26 and 38, down to 0.26 pu", "at buses 4, 26 (OAK 2) and 38 (ELM), down to 0.26 pu"),
        ("at buses 1, 2, 3, 4, 5, 6 and 26 more", "at buses 1, 2, 3, 4, 5, 6 and 26 more"),
        ("BUS38 and machine 380", "BUS38 and machine 380"),
    ],
)
def test_buses_get_their_names(text, named):
    assert with_bus_names(text, {26: "OAK 2", 38: "ELM"}) == named


def test_a_line_that_has_closed_again_is_not_lost():
    opened, closed = (Disturbance(kind, 0, (3, 4), "1") for kind in ("branch-open", "branch-close"))
    fault, other = Disturbance("fault", 0), Disturbance("branch-open", 0, (4, 5), "1")
    assert aftermath([fault, opened, other]) == "after the loss of line 3-4 and line 4-5"
    assert aftermath([fault, opened, closed]) == "after the reclosing of line 3-4"
