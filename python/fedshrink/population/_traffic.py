"""The count of every byte that clients sent."""

from dataclasses import dataclass

from fedshrink._base.text import counted


@dataclass(frozen=True)
class Traffic:
    """A round's upload.

    Attributes:
        columns: How many columns the round has.
        pilot_clients: How many clients were in the pilot.
        coded_clients: How many clients sent a coded message.
        pilot_bytes: The pilot's rounded summaries, with their framing.
        payload_bytes: The coded counts, means and contrasts.
        framing_bytes: Each message's header and check.
        float32_bytes: What all clients' summaries, the pilot's too, would have taken as float32: a
            count and a mean for each column, and the sums of squares or cross-products that the fit uses.
    """

    columns: int
    pilot_clients: int
    pilot_bytes: int
    coded_clients: int
    payload_bytes: int
    framing_bytes: int
    float32_bytes: int

    @property
    def total_bytes(self) -> int:
        """All the bytes that clients sent."""
        return self.pilot_bytes + self.payload_bytes + self.framing_bytes

    @property
    def payload_bits_per_column(self) -> float:
        """The mean payload of a coded client, in bits for each column."""
        return 8 * self.payload_bytes / max(self.coded_clients * self.columns, 1)

    def __str__(self) -> str:
        if not self.coded_clients:
            return (
                f"Sent {self.total_bytes:,} bytes. Nothing was coded: every client of the fit was in the "
                "pilot, and sent its rounded summary."
            )
        coded = self.payload_bytes + self.framing_bytes
        lines = [
            f"Sent {self.total_bytes:,} bytes:",
            f"  pilot   {self.pilot_bytes:>11,}  rounded summaries of "
            f"{counted(self.pilot_clients, 'client')}",
            f"  payload {self.payload_bytes:>11,}  {counted(self.coded_clients, 'client')}, "
            f"{self.payload_bits_per_column:.2f} bits a column with counts and contrasts",
            f"  framing {self.framing_bytes:>11,}  {self.framing_bytes / max(coded, 1):.0%} of those "
            "messages",
            f"As float32 summaries, those {self.total_bytes:,} bytes would be {self.float32_bytes:,}.",
        ]
        return "\n".join(lines)
