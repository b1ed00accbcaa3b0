"""What is known of clients besides their values: covariates, a parent, and the mix of their records."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fedshrink._base.arrays import Flags, Floats, Integers

#: Numbers, or Python strings for categories.
Trait = NDArray[Any]
#: A record's covariate, with a category's level or None for a number.
Term = tuple[str, str | None]


@dataclass(frozen=True)
class Roles:
    """The names of the columns that describe clients and records. Each is empty if it is not used."""

    covariates: tuple[str, ...] = ()
    adjust: tuple[str, ...] = ()
    parent: tuple[str, ...] = ()
    weights: tuple[str, ...] = ()
    #: Events out of trials are the same as 0/1 records, so clients may differ in this.
    trials: tuple[str, ...] = field(default=(), compare=False)

    def used(self) -> dict[str, list[str]]:
        """The roles that are used, as arguments for `fit`."""
        return {role: list(names) for role, names in vars(self).items() if names}


NO_ROLES = Roles()


@dataclass(frozen=True, eq=False)
class CaseMix:
    """Records' covariates, with a term for each number and for each level of a category.

    A value column counts only the records that have it, so arrays end in an axis of columns.

    Attributes:
        means: Each client's mean of each term.
        rows: Rows whose outer products add up to each owner's cross-products of the terms and,
            last, the value.
        withheld: For each client and column, whether its rows were kept back, and are zeros. None
            means that no client's were.
    """

    terms: tuple[Term, ...]
    means: Floats
    rows: Floats
    owners: Integers
    withheld: Flags | None = None

    @classmethod
    def none(cls, clients: int, columns: int) -> Self:
        """No covariates of records."""
        return cls((), np.empty((clients, 0, columns)), np.empty((0, 1, columns)), np.empty(0, np.int64))

    def withheld_by(self, clients: Any = slice(None)) -> Flags:
        """For these clients and each column, whether the rows were kept back."""
        withheld = np.zeros(self.means.shape[::2], bool) if self.withheld is None else self.withheld
        return np.asarray(withheld[clients])

    def rearranged(self, places: Integers) -> Self:
        """For the value columns at these places, with an empty one for each -1."""
        means, rows = (each[..., places] * (places >= 0) for each in (self.means, self.rows))
        return replace(self, means=means, rows=rows, withheld=self.withheld_by()[:, places])

    def take(self, clients: Flags) -> Self:
        """The mix of some clients, who are numbered anew."""
        kept = clients[self.owners]
        return type(self)(
            self.terms,
            self.means[clients],
            self.rows[kept],
            (np.cumsum(clients) - 1)[self.owners[kept]],
            self.withheld_by(clients),
        )

    def with_terms(self, terms: Sequence[Term]) -> Self:
        """The mix in these terms. No record has a level that is new to it."""
        known = {term: place for place, term in enumerate(self.terms)}
        places = np.array([known.get(term, -1) for term in terms], np.int64)
        means = np.concatenate(
            [self.means, np.zeros_like(self.means, shape=(len(self.means), 1, self.means.shape[2]))], 1
        )[:, places]
        rows = self.rows[:, np.append(places, -1)] * np.append(places >= 0, True)[:, None]
        return replace(self, terms=tuple(terms), means=means, rows=rows)

    @classmethod
    def stacked(cls, parts: Sequence[Self]) -> Self:
        """The clients of all the parts, in the terms of any of them."""
        terms = tuple(dict.fromkeys(term for part in parts for term in part.terms))
        parts = [part if part.terms == terms else part.with_terms(terms) for part in parts]
        starts = np.cumsum([0, *(len(part.means) for part in parts)])
        owners = np.concatenate([part.owners + start for part, start in zip(parts, starts, strict=False)])
        return cls(
            terms,
            np.concatenate([part.means for part in parts]),
            np.concatenate([part.rows for part in parts]),
            owners,
            np.concatenate([part.withheld_by() for part in parts]),
        )


def as_category(trait: Trait) -> Trait:
    """A trait as text. A client may have read a level such as "3" as a number."""
    if trait.dtype == object:
        return trait
    levels, places = np.unique(trait, return_inverse=True)
    return np.array([repr(level).removesuffix(".0") for level in levels.tolist()], object)[places]


@dataclass(frozen=True, eq=False)
class Traits:
    """Many clients' traits.

    Attributes:
        covariates: For each covariate, a value for each client.
        parents: Each client's parent, as text. It is empty if `roles` has no parent.
    """

    roles: Roles
    covariates: tuple[Trait, ...]
    parents: tuple[Trait, ...]
    mix: CaseMix

    @classmethod
    def none(cls, clients: int, columns: int) -> Self:
        """Clients of which nothing else is known."""
        return cls(Roles(), (), (), CaseMix.none(clients, columns))

    def take(self, clients: Flags) -> Self:
        """The traits of some clients."""
        covariates, parents = (
            tuple(each[clients] for each in traits) for traits in (self.covariates, self.parents)
        )
        return type(self)(self.roles, covariates, parents, self.mix.take(clients))

    def rearranged(self, places: Integers) -> Self:
        """For the value columns at these places, with an empty one for each -1."""
        return replace(self, mix=self.mix.rearranged(places))

    @classmethod
    def stacked(cls, parts: Sequence[Self]) -> Self:
        """The clients of all the parts.

        Raises:
            ValueError: If the parts do not give their columns the same roles.
        """
        if other := next((part.roles for part in parts if part.roles != parts[0].roles), None):
            raise ValueError(
                f"summaries must be made with the same options, not {parts[0].roles.used()} beside "
                f"{other.used()}"
            )

        def joined(traits: Iterable[tuple[Trait, ...]]) -> tuple[Trait, ...]:
            return tuple(
                np.concatenate(
                    list(map(as_category, each)) if any(one.dtype == object for one in each) else each
                )
                for each in zip(*traits, strict=True)
            )

        mix = CaseMix.stacked([part.mix for part in parts])
        return cls(
            parts[0].roles,
            joined(part.covariates for part in parts),
            joined(part.parents for part in parts),
            mix,
        )
