import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rigbench.measuring.events import EventReader


@settings(derandomize=True, max_examples=200, deadline=None)
@given(
    st.lists(
        st.sampled_from([b"begin a", b"end", b"metric x 1e3", b"@1\tbegin\t", b"@", b"\n", b"\n"])
        | st.binary(max_size=6)
    ),
    st.integers(0, 60),
)
def test_events_do_not_depend_on_how_the_bytes_arrive(pieces, cut):
    data, halves = b"".join(pieces), EventReader(-1)
    assert halves.parse(data[:cut], 1) + halves.parse(data[cut:], 1) == EventReader(-1).parse(
        data, 1
    )


def test_a_stamped_line_may_come_amid_a_plain_one():
    reader = EventReader(-1)
    assert reader.parse(b"metric sam", 1) == []
    (stamped,) = reader.parse(b"@1\tvalue\t7:1\t\tloss\tnumber\t2\n", 2, is_whole=True)
    (plain,) = reader.parse(b"ples 3\n", 3)
    assert [(line.name, line.value) for line in (stamped, plain)] == [("loss", 2), ("samples", 3)]


@pytest.mark.parametrize(
    ("text", "value"), [("0,5", 0.5), ("-,5e1", -5), (".5", 0.5), ("1.", 1), ("1,", "1,")]
)
def test_a_line_may_have_a_byte_order_mark_and_a_decimal_comma(text, value):
    (line,) = EventReader(-1).parse(f"\ufeffmetric loss {text}\r\n".encode(), 1)
    assert (line.name, line.value) == ("loss", value)
