"""Format 2's client message, through the extension."""

import numpy as np
import pytest
from fedshrink.channel import Envelope, Parcel

STREAMS = np.arange(3, dtype=np.uint64)
COUNTS = np.array([[4, 4], [0, 7], [1, 1]], dtype=np.uint64)
FIELDS = [np.array([[0, 0], [-(2**63), 2**63 - 1], [2, -3]]), np.zeros((3, 0), dtype=np.int64)]
PAYLOADS = [b"a", b"", b"bc"]


def test_rows_come_back_and_a_damaged_one_is_emptied():
    parcel = Parcel(7, False)
    messages = parcel.seal(STREAMS, COUNTS, FIELDS, [b"", b"note", b"lost"], PAYLOADS)
    messages[2] += b"\0"
    counts, fields = np.ones_like(COUNTS), [np.ones_like(field) for field in FIELDS]
    notes, payloads, damaged = parcel.open(STREAMS, messages, counts, fields)
    assert (notes, payloads) == ([b"", b"note", b""], [b"a", b"", b""])
    assert [row for row, _ in damaged] == [2]
    assert counts.tolist() == [*COUNTS[:2].tolist(), [0, 0]]
    assert fields[0].tolist() == [*FIELDS[0][:2].tolist(), [0, 0]]


@pytest.mark.parametrize("short", range(5))
def test_lengths_must_agree(short):
    arguments = [STREAMS, COUNTS, FIELDS[0], PAYLOADS, PAYLOADS]
    arguments[short] = arguments[short][:2]
    streams, counts, field, notes, payloads = arguments
    with pytest.raises(ValueError, match="a row for each"):
        Parcel(7, False).seal(streams, counts, [field], notes, payloads)
    with pytest.raises(ValueError, match="a row for each"):
        Parcel(7, False).open(streams, min(notes, payloads, key=len), counts.copy(), [field.copy()])


def test_fortran_order_is_refused():
    with pytest.raises(TypeError, match="C order"):
        Parcel(7, False).seal(STREAMS, np.asfortranarray(COUNTS), FIELDS, [], PAYLOADS)


@pytest.mark.parametrize(("rows", "strings"), [(1, 2), (2, 1), (3, 2), (2, 3)])
def test_an_envelope_refuses_arguments_of_unequal_length(rows, strings):
    streams, counts = np.arange(2, dtype=np.uint64), np.ones((rows, 3), np.uint64)
    with pytest.raises(ValueError, match="each of 2 streams"):
        Envelope(7).seal(streams, counts, [b"x"] * strings)
    with pytest.raises(ValueError, match="each of 2 streams"):
        Envelope(7).open(streams, [b"x"] * strings, counts)
