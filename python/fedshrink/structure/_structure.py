"""How a population codes covariates, case mix and parents."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from fedshrink._base.arrays import Floats, Integers, ratio
from fedshrink._base.text import counted, listing
from fedshrink.model import Design
from fedshrink.summaries import Moments, Roles, Term, Trait, as_category

_MOST_TERMS = 200
_LEAST_RANGE = 1e-50
# A term of which less than this share is new, beside those before it, is a combination of them.
_LEAST_NEW = 1e-10


def term_name(term: Term) -> str:
    """A number's name, or a category's with its level."""
    return term[0] if term[1] is None else f"{term[0]}={term[1]}"


@dataclass(frozen=True, eq=False)
class Coding:
    """Terms of a regression. A category has a term for each level but its first, which is the reference.

    Attributes:
        levels: For each covariate, its sorted levels, or none if it is a number.
    """

    levels: Mapping[str, tuple[str, ...]]

    @cached_property
    def terms(self) -> list[Term]:
        """The terms, in order."""
        return [
            (name, level)
            for name, levels in self.levels.items()
            for level in (levels[1:] if levels else [None])
        ]

    def blocks(self) -> Integers:
        """For each term, the place of its covariate."""
        places = {name: place for place, name in enumerate(self.levels)}
        return np.array([places[name] for name, _ in self.terms], np.int64)

    def refuse_unknown(self, name: str, levels: Iterable[str | None]) -> None:
        """Refuse levels that the fit has not seen. None stands for a number."""
        if unknown := set(levels) - set(self.levels[name] or [None]):
            found = listing(sorted("a number" if level is None else level for level in unknown), 3)
            known = f"knows the levels {listing(self.levels[name])}" if self.levels[name] else "needs numbers"
            raise ValueError(f"in column {name!r} this population {known}, not {found}")

    def matrix(self, traits: Sequence[Trait], clients: int) -> Floats:
        """A row for each client and a column for each term."""
        columns = [np.empty((clients, 0))]
        for (name, levels), trait in zip(self.levels.items(), traits, strict=True):
            if levels or trait.dtype == object:
                self.refuse_unknown(name, trait := as_category(trait))
                trait = _places(trait, levels)[:, None] == np.arange(1, len(levels))
            columns.append(trait.reshape(clients, -1))
        return np.hstack(columns)


def _places(texts: Trait, known: Sequence[str]) -> Integers:
    """Each text's place among those known, or their number for one that is not."""
    places = defaultdict(partial(len, known), zip(known, range(len(known)), strict=True))
    return np.fromiter(map(places.__getitem__, texts.tolist()), np.int64, len(texts))


def _refuse_redundant(products: Floats, coding: Sequence[Term], role: str, spared: int = 0) -> None:
    """Refuse a term after the `spared` that adds nothing, given the cross-products about the means."""
    std = np.sqrt(np.diag(products))
    rest = ratio(products, np.outer(std, std))
    for place, term in enumerate(coding):
        if rest[place, place] < _LEAST_NEW:
            if place < spared:
                continue
            cause = (
                "is a combination of the covariates before it" if std[place] > 0 else "is the same throughout"
            )
            raise ValueError(
                f"in {role}, {term_name(term)!r} {cause}, so its effect cannot be told; leave it out"
            )
        rest = rest - np.outer(rest[place], rest[place]) / rest[place, place]


def _coding(levels: Mapping[str, Iterable[str]], role: str) -> Coding:
    coding = Coding({name: tuple(sorted(set(each))) for name, each in levels.items()})
    for name, each in coding.levels.items():
        if len(each) == 1:
            raise ValueError(
                f"in {role}, {name!r} is the same throughout, so its effect cannot be told; leave it out"
            )
    if (terms := len(coding.terms)) > _MOST_TERMS:
        raise ValueError(
            f"{role} have {terms:,} terms, and the limit is {_MOST_TERMS}; give a category with many levels "
            f"as parent"
        )
    return coding


@dataclass(frozen=True, eq=False)
class Structure:
    """What turns any client's traits into its row of the design.

    Attributes:
        origins: Each covariate term's mean over the fitted groups. The model sees terms about it.
        units: Their standard deviations, in which the model sees them.
        parents: The parents that the fit has seen, sorted.
    """

    roles: Roles
    covariates: Coding
    origins: Floats
    units: Floats
    adjust: Coding
    parents: tuple[str, ...]

    @classmethod
    def none(cls) -> Self:
        """A population without covariates, case mix or parents."""
        return cls(Roles(), Coding({}), np.empty(0), np.empty(0), Coding({}), ())

    @classmethod
    def of(cls, moments: Moments, columns: Sequence[str]) -> Self:
        """The structure of these clients. An error names their `columns`.

        Raises:
            ValueError: If a covariate adds nothing to the others, or there are too many for the groups.
        """
        traits, present = moments.traits, moments.counts.max(1) > 0
        roles, groups = traits.roles, int(present.sum())
        named = zip(roles.covariates, traits.covariates, strict=True)
        covariates = _coding(
            {name: trait.tolist() if trait.dtype == object else () for name, trait in named}, "covariates"
        )
        if covariates.terms and len(covariates.terms) + 2 > groups:
            raise ValueError(
                f"the covariates have {counted(len(covariates.terms), 'term')}, too many for "
                f"{counted(groups, 'group')}; "
                "leave some out, or give a category with many levels as parent"
            )
        for name, trait in zip(roles.covariates, traits.covariates, strict=True):
            if trait.dtype == object and (unseen := set(trait[~present]) - set(trait[present])):
                raise ValueError(
                    f"in covariates, no group with a value has the level {listing(sorted(unseen))} of "
                    f"{name!r}, so its effect cannot be told; leave those groups out"
                )
            if trait.dtype != object and 0 < np.ptp(trait[present]) < _LEAST_RANGE:
                raise ValueError(f"in covariates, {name!r} varies by under {_LEAST_RANGE:g}; rescale it")
        matrix = covariates.matrix(traits.covariates, len(moments))[present]
        origins, ends = matrix.mean(0), (matrix.min(0), matrix.max(0))
        centered = (matrix - origins) * (ends[0] < ends[1])
        _refuse_redundant(centered.T @ centered, covariates.terms, "covariates")
        levels = {
            name: [level for term, level in traits.mix.terms if term == name and level is not None]
            for name in roles.adjust
        }
        adjust = _coding(levels, "adjust")
        parents = tuple(sorted(set(traits.parents[0].tolist()))) if traits.parents else ()
        structure = cls(roles, covariates, origins, centered.std(0), adjust, parents)
        if adjust.terms:
            structure._refuse_redundant_mix(moments, columns)
        return structure

    def _refuse_redundant_mix(self, moments: Moments, columns: Sequence[str]) -> None:
        design = self.design(moments)
        for column, counts in enumerate(moments.counts.T):
            terms = np.hstack([design.covariates[:, 1:], design.mix.means[:, :, column]])
            centered = (terms - counts @ terms / counts.sum()) * np.sqrt(counts)[:, None]
            products, rows = centered.T @ centered, design.mix.rows[:, :-1, column]
            products[design.terms - 1 :, design.terms - 1 :] += rows.T @ rows
            # What is left of a constant is rounding.
            varies = np.diag(products) > 1e-24 * (counts @ terms**2)
            # A column may lack a level of a group's covariate, with or without adjustment.
            _refuse_redundant(
                products * np.outer(varies, varies),
                [*self.covariates.terms, *self.adjust.terms],
                f"adjust for column {columns[column]!r}",
                design.terms - 1,
            )

    def design(self, moments: Moments) -> Design:
        """The design of any clients that have the traits which this structure was made from.

        Raises:
            ValueError: If they lack a trait, or have a level that the fit has not seen.
        """
        traits, clients = moments.traits, len(moments)
        if replace(traits.roles, weights=()) != replace(self.roles, weights=()):
            raise ValueError(
                f"this population was fitted with {self.roles.used() or 'no covariates'}, not with "
                f"{traits.roles.used() or 'none'}"
            )
        design = Design.plain(clients, moments.width)
        if self.covariates.terms:
            terms = (self.covariates.matrix(traits.covariates, clients) - self.origins) / self.units
            design = replace(
                design,
                covariates=np.asfortranarray(np.hstack([design.covariates, terms])),
                blocks=self.covariates.blocks(),
            )
        if self.parents:
            design = replace(
                design, parents=_places(traits.parents[0], self.parents), parent_count=len(self.parents)
            )
        for name in self.adjust.levels:
            self.adjust.refuse_unknown(name, (level for term, level in traits.mix.terms if term == name))
        return replace(design, mix=traits.mix.with_terms(self.adjust.terms)) if self.adjust.terms else design
