"""A population's document in format 1."""

from typing import Any

import numpy as np

from fedshrink._base.arrays import Floats
from fedshrink.formats._document import Document
from fedshrink.formats._interfaces import StoredPopulation
from fedshrink.model import ESTIMATORS, Joint, Model, Noise, Screen, UnknownNoise

_MOST_JOINT_COLUMNS = 32


def population_fields(population: StoredPopulation) -> dict[str, Any]:
    """What the document stores."""
    model = population.model
    noise, joint = model.noise if isinstance(model.noise, Noise) else None, model.joint
    return {
        "columns": population.columns,
        "estimator": model.estimator,
        "round": population.round,
        "mean": model.mean,
        "between_var": model.between_var,
        "between_se": model.between_se,
        "typical_var": model.typical_var,
        "clients": model.clients,
        "noise_var": noise and noise.variance,
        "noise_exponent": noise and noise.exponent,
        "noise_counts": noise and noise.counts,
        "noise_dof": model.noise_dof,
        "between_cov": joint and joint.between_cov,
        "between_cov_error_var": joint and joint.error_var,
        "noise_corr": joint and joint.noise_corr,
        "screen_center": model.screen.center,
        "screen_spread_var": model.screen.spread_var,
        "screen_noise_var": model.screen.noise_var,
    }


def read_population(stored: Document) -> StoredPopulation:
    """The population in a document."""
    columns = stored.names("columns")
    each = (len(columns),)

    def variance(name: str, null: float | None = None) -> Floats:
        return stored.array(name, each, 0.0, 1e285, null=null)

    def covariance(name: str, most: float) -> Floats:
        matrix = stored.array(name, each * 2, -most, most)
        std = np.sqrt(np.abs(np.diag(matrix))) + 1e-150
        if (
            len(columns) > _MOST_JOINT_COLUMNS
            or np.any(np.abs(matrix) > 1.001 * np.outer(std, std))
            or np.linalg.eigvalsh(matrix / np.outer(std, std))[0] < -1e-6
        ):
            raise stored.damaged(f"{name} is not a covariance of at most {_MOST_JOINT_COLUMNS} columns")
        return matrix

    noise: Noise | UnknownNoise = UnknownNoise()
    joint = None
    if stored.field("noise_var") is not None:
        fewest, most = stored.array("noise_counts", (2,), 1.0, 2.0**53).tolist()
        noise = Noise(variance("noise_var"), stored.array("noise_exponent", each, -2.0, 2.0), (fewest, most))
    if stored.field("between_cov") is not None:
        joint = Joint(
            covariance("between_cov", 1e285),
            covariance("noise_corr", 1.001),
            variance("between_cov_error_var"),
        )
    estimator, clients = (
        stored.choice("estimator", ("auto", "reml")),
        stored.array("clients", each, 1.0, 2.0**53),
    )
    noise_dof = stored.array("noise_dof", each, 0.5, null=np.inf)
    if isinstance(noise, UnknownNoise) and np.isfinite(noise_dof).any():
        raise stored.damaged("noise_dof is given, but not noise_var")
    model = Model(
        mean=stored.array("mean", each, -1e141, 1e141),
        between_var=variance("between_var"),
        noise=noise,
        joint=joint,
        screen=Screen(
            stored.array("screen_center", each, -1e141, 1e141),
            variance("screen_spread_var", np.inf),
            variance("screen_noise_var", np.inf),
        ),
        clients=clients,
        typical_var=variance("typical_var"),
        between_se=variance("between_se"),
        noise_dof=noise_dof,
        estimator=estimator,
        move_cut=ESTIMATORS[estimator].move_cut(clients),
    )
    return StoredPopulation(columns, model, stored.integer("round", 0, 2**62))
