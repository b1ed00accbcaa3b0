"""Covariates, case mix and parents in a population's document of format 2."""

from typing import Any

import numpy as np

from fedshrink._base.arrays import Floats
from fedshrink.formats._document import Document
from fedshrink.formats.v2._traits import read_roles
from fedshrink.model import Adjustment, Center
from fedshrink.structure import Coding, Structure
from fedshrink.summaries import Roles

_MOST_VARIANCE, _MOST_VALUE = 1e295, 1e147


def structure_fields(structure: Structure, center: Center, adjustment: Adjustment) -> dict[str, Any]:
    """What the document stores."""
    return vars(structure.roles) | {
        "levels": [*structure.covariates.levels.values(), *structure.adjust.levels.values()],
        "origins": structure.origins,
        "units": structure.units,
        "coefficients": center.coefficients,
        "coefficient_cov": center.covariance,
        "coefficient_error_cov": center.error_cov,
        "parents": structure.parents,
        "parent_effects": center.effects,
        "parent_effect_var": center.effect_var,
        "parent_loadings": center.loadings,
        "mix_coefficients": adjustment.coefficients,
        "mix_coefficient_cov": adjustment.covariance,
        "mix_overall": adjustment.overall,
        "mix_intercept_cov": adjustment.intercept_cov,
    }


def _read_codings(stored: Document, roles: Roles) -> tuple[Coding, Coding]:
    listed, count = stored.field("levels"), len(roles.covariates)
    if not (
        isinstance(listed, list)
        and len(listed) == count + len(roles.adjust)
        and all(
            isinstance(each, list) and set(map(type, each)) <= {str} and len(set(each)) == len(each) != 1
            for each in listed
        )
    ):
        raise stored.damaged(
            "levels must hold a list for each covariate, empty or of two or more distinct texts"
        )
    levels = list(map(tuple, listed))
    return Coding(dict(zip(roles.covariates, levels[:count], strict=True))), Coding(
        dict(zip(roles.adjust, levels[count:], strict=True))
    )


def read_structure(stored: Document, width: int) -> tuple[Structure, Center, Adjustment]:
    """The structure in a document, and the parts of the model that go with it."""
    roles = read_roles(stored)
    covariates, adjust = _read_codings(stored, roles)
    parents = stored.names("parents") if stored.strings("parents") or roles.parent else ()
    if bool(parents) != bool(roles.parent):
        raise stored.damaged("it has parents, but no column for them")
    terms, rows, mixed = len(covariates.terms) + 1, len(parents) + 1, len(adjust.terms)

    def values(name: str, *shape: int, most: float = _MOST_VALUE) -> Floats:
        return stored.array(name, (*shape, width), -most, most)

    def covariance(name: str, size: int) -> Floats:
        if (np.einsum("aac->ac", matrices := values(name, size, size, most=_MOST_VARIANCE)) < 0).any():
            raise stored.damaged(f"{name} has a negative variance")
        return matrices

    origins, units = (
        stored.array("origins", (terms - 1,), -1e31, 1e31),
        stored.array("units", (terms - 1,), 1e-60, 1e31),
    )
    center = Center(
        values("coefficients", terms),
        covariance("coefficient_cov", terms),
        values("parent_effects", rows),
        stored.array("parent_effect_var", (rows, width), 0.0, _MOST_VARIANCE),
        values("parent_loadings", terms, rows, most=1e6),
        covariance("coefficient_error_cov", terms),
    )
    adjustment = Adjustment(
        values("mix_coefficients", mixed),
        covariance("mix_coefficient_cov", mixed),
        values("mix_overall", mixed, most=1e31),
        values("mix_intercept_cov", mixed, most=_MOST_VARIANCE),
    )
    return Structure(roles, covariates, origins, units, adjust, parents), center, adjustment
