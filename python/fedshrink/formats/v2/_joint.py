"""The covariances in a population's document of format 2."""

from typing import Any

from fedshrink.formats._document import Document
from fedshrink.model import Factors, Joint

# No fit comes near these, and within them no product overflows.
_MOST_LOADING, _MOST_VARIANCE = 1e25, 1e50
# The cost of a client grows with the cube of the axes.
_MOST_AXES = 64


def joint_fields(joint: Joint | None) -> dict[str, Any]:
    """What the document stores."""
    if joint is None:
        return {"axes": 0}
    return {
        "axes": joint.between.loadings.shape[1],
        "joint_unit": joint.unit,
        "between_loadings": joint.between.loadings,
        "between_rest": joint.between.rest,
        "noise_loadings": joint.noise.loadings,
        "noise_rest": joint.noise.rest,
        "joint_error_var": joint.error_var,
        "joint_weight": joint.weight,
    }


def read_joint(stored: Document, width: int) -> Joint | None:
    """The covariances in a document, if it has any."""
    if not (axes := stored.integer("axes", 0, min(width, _MOST_AXES))):
        return None
    between, noise = (
        Factors(
            stored.array(f"{name}_loadings", (width, axes), -_MOST_LOADING, _MOST_LOADING),
            stored.array(f"{name}_rest", (width,), 0.0, _MOST_VARIANCE),
        )
        for name in ("between", "noise")
    )
    return Joint(
        stored.array("joint_unit", (width,), 1e-146, 1e146),
        between,
        noise,
        stored.array("joint_error_var", (width,), 0.0, _MOST_VARIANCE),
        float(stored.array("joint_weight", (), 0.0, 1.0)),
    )
