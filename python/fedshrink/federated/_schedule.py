"""Shares a message's bits between the means and the evidence of their noise."""

from fedshrink.formats.v2 import Schedule

LEAST_BITS, MOST_BITS = 0.1, 24.0
#: Up to this many columns, evidence of the noise comes on top of the means' bits.
NARROW_COLUMNS = 32
# In a narrow plan, evidence from this many clients is ample.
_AMPLE_CLIENTS = 5000
# In a wide plan, each column hears evidence from about this many clients if the bits allow it.
_EVIDENCE_CLIENTS = 160
# They do not if a number would get fewer bits than this, below which its noise grows quickly.
_LEAST_NUMBER_BITS = 1.5
# Whatever the bits, it hears from this many clients, and from this share of them.
_FEWEST_EVIDENCE_CLIENTS, _LEAST_EVIDENCE = 20, 0.1
# A wide plan that is not told how many clients will send plans for this many.
_USUAL_CLIENTS = 200
# A wide message aims at this many bits a column over the budget. The promise is half a bit, and the
# rest is for scales that a pilot has misjudged.
_WIDE_EXTRA = 0.3


def plan_schedule(
    width: int, sends: bool, counts_cost: float, bits: float, clients: int | None, correlates: bool = False
) -> tuple[Schedule, float]:
    """Who sends what evidence of the noise, and the bits for each number that is sent.

    Args:
        sends: Whether the round needs evidence of the noise's size.
        counts_cost: The bits a column that the counts are expected to take.
        correlates: Whether clients have records, whose contrasts tell how the noise of columns
            goes together even if its size is known.
    """
    if width <= NARROW_COLUMNS:
        senders = max(min(_AMPLE_CLIENTS / (clients or 1), 1.0), 1 / 16)
        return Schedule(senders, senders / 2 * ((sends or correlates) and width > 1), width), bits
    room, crowd = bits + _WIDE_EXTRA - counts_cost, clients or _USUAL_CLIENTS
    share = min(_EVIDENCE_CLIENTS / crowd, room / min(bits, _LEAST_NUMBER_BITS) - 1)
    share = min(max(share, _LEAST_EVIDENCE, _FEWEST_EVIDENCE_CLIENTS / crowd), 1.0)
    share *= sends or correlates
    # Half of the evidence is contrasts, and half is standard deviations if the noise's size is not known.
    window = min(max(round(width * share / (2 - share)), 1), width)
    return Schedule(1.0, share / (1 + sends), window), max(
        min(room / (1 + share), bits), bits / 4, LEAST_BITS
    )
