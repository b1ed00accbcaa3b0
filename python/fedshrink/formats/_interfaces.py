"""What every version of the format provides."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple, Self

from fedshrink.formats._document import Document
from fedshrink.model import Model
from fedshrink.structure import Structure
from fedshrink.summaries import NO_ROLES, Moments, Roles


class Wire(ABC):
    """Everything that the bytes of one round's messages depend on."""

    version: ClassVar[int]
    columns: tuple[str, ...]
    round: int
    roles: Roles = NO_ROLES

    @property
    @abstractmethod
    def key(self) -> int:
        """The seed of the shared randomness. It changes with anything in the plan."""

    @abstractmethod
    def fields(self) -> dict[str, Any]:
        """What a document stores."""

    @abstractmethod
    def next_round(self, seed: int) -> Self:
        """The same scales, with new randomness."""

    @abstractmethod
    def encode(self, moments: Moments, clients: Sequence[str]) -> list[bytes]:
        """Each client's message."""

    @abstractmethod
    def decode(self, messages: Sequence[bytes], clients: Sequence[str]) -> tuple[Moments, dict[int, str]]:
        """The moments, and the reason for each message that cannot be trusted, whose row is empty."""

    @abstractmethod
    def admit(self, pilot: Moments) -> Moments:
        """A pilot's moments, in the form that joins the decoded ones."""

    @abstractmethod
    def summary_numbers(self) -> int:
        """How many numbers an uncoded summary has: counts, means, and what tells the noise."""


class StoredPopulation(NamedTuple):
    """What a population's document holds.

    Attributes:
        original: The document of an earlier format from which the model was migrated, if any.
    """

    columns: tuple[str, ...]
    model: Model
    structure: Structure
    round: int
    original: Document | None = None
