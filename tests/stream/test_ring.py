import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tsadaemon.assess.event import event_id
from tsadaemon.frames.recording import NS, Layout, Recording
from tsadaemon.stream.ring import Ring

LAYOUT = Layout((("A", "V"), ("A", "I")))


def numbered(first, count, layout=LAYOUT):
    numbers = np.arange(first, first + count)
    rows = Recording.blank(layout, numbers * (NS // 50))
    rows.phasors[:] = rows.freq[:] = numbers[:, None]
    return rows


def test_late_values_go_only_where_a_row_with_their_stamp_has_none():
    ring, rows = Ring(LAYOUT, 10), numbered(0, 5)[np.array([0, 1, 3, 4])]
    rows.phasors[:, 1] = np.nan
    ring.extend(rows)
    late = numbered(1, 6)
    late.phasors += 100
    ring.fill(late)
    np.testing.assert_array_equal(ring.phasors, [[0, np.nan], [1, 101], [3, 103], [4, 104]])


@given(st.lists(st.integers(1, 120), min_size=1, max_size=30))
def test_it_holds_the_last_span_and_slices_handed_out_never_change(sizes):
    ring, count, handed_out = Ring(LAYOUT, 1.0), 0, []
    for size in sizes:
        ring.extend(numbered(count, size))
        count += size
        handed_out.append((ring.between(ring.newest_ns - NS, ring.newest_ns), count))
    for rows, count in handed_out:
        expected = np.arange(max(count - 51, 0), count).tolist()
        assert rows.phasors[:, 1].real.tolist() == rows.freq[:, 0].tolist() == expected


def test_its_size_is_bounded():
    ring = Ring(LAYOUT, 1.0)
    for first in range(0, 20_000, 10):
        ring.extend(numbered(first, 10))
        assert len(ring.t_ns) < 200


def test_new_channels_go_last_and_absent_ones_are_lost_values():
    ring = Ring(LAYOUT, 1.0)
    ring.extend(numbered(1, 1))
    ring.extend(numbered(2, 1, Layout((("B", "V"), ("A", "I")))))
    assert ring.layout.channels == (("A", "V"), ("A", "I"), ("B", "V"))
    np.testing.assert_array_equal(ring.phasors.real, [[1, 1, np.nan], [np.nan, 2, 2]])


def test_an_id_is_the_start_to_a_tenth_of_a_second():
    start_ns = 1_767_225_600 * NS + NS // 2
    assert (
        event_id(start_ns - 2_000_000, None) == event_id(start_ns + 2_000_000, None) == "20260101T000000.5Z"
    )
    assert event_id(start_ns, "drill-7") == "drill-7-20260101T000000.5Z"
