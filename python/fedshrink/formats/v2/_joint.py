"""The covariances in a population's document of format 2."""

from typing import Any

from fedshrink.formats._document import Document
from fedshrink.model import Joint


def joint_fields(joint: Joint | None) -> dict[str, Any]:
    """What the document stores."""
    return {
        "between_cov": joint and joint.between_cov,
        "between_cov_error_var": joint and joint.error_var,
        "noise_corr": joint and joint.noise_corr,
    }


def read_joint(stored: Document, width: int) -> Joint | None:
    """The covariances in a document, if it has any."""
    if stored.field("between_cov") is None:
        return None
    matrices = (stored.array(name, (width, width)) for name in ("between_cov", "noise_corr"))
    return Joint(*matrices, error_var=stored.array("between_cov_error_var", (width,), 0.0))  # type: ignore[misc]
