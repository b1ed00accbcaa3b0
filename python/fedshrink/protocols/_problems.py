"""The lecture's problems. Each ties its bound and its rate to the protocols that solve it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from fedshrink import bounds
from fedshrink._base import checks
from fedshrink._base.arrays import Floats
from fedshrink.bounds import Bound, ProtocolClass, Rate
from fedshrink.constraints import Bits, Constraint
from fedshrink.protocols._affine import AffinePartition
from fedshrink.protocols._cells import OnSymbols
from fedshrink.protocols._coordinates import CoordinateSampling
from fedshrink.protocols._frequencies import (
    HashedResponse,
    PlainSymbol,
    RandomizedResponse,
    RandomPartition,
    SubsetSelection,
)
from fedshrink.protocols._hadamard import BlockHadamard
from fedshrink.protocols._privunit import PrivUnitG
from fedshrink.protocols._protocol import Protocol
from fedshrink.protocols._signs import GaussianSigns, OnGaussians, SequentialSigns
from fedshrink.protocols._testers import PrivateCoinTester, PublicCoinTester, Tester

# Past this, a public coin for each user and symbol takes seconds, and saves little risk.
_FEW_SYMBOLS = 512


@dataclass(frozen=True)
class Problem(ABC):
    """What users hold, and what the server wants. Risk is summed squared error, or a test's error.

    Args:
        dim: The number of coordinates or symbols.

    Raises:
        ValueError: If `dim` is too small for the problem.
    """

    name: ClassVar[str]
    loss: ClassVar[str] = "summed squared error"
    dim: int

    def __post_init__(self) -> None:
        object.__setattr__(self, "dim", checks.integer("dim", self.dim))
        # The bound checks every field.
        self.lower_bound(Bits(1), 1)

    @abstractmethod
    def lower_bound(self, constraint: Constraint, users: int) -> Bound:
        """The certified lower bound for this problem.

        Args:
            constraint: The limit on each user's report, a `Bits` or a `LocalPrivacy`.
            users: The number of users.

        Returns:
            A risk that no protocol of the classes that the bound covers can beat in the worst case.

        Raises:
            ValueError: If `users` is under 1.
        """

    @abstractmethod
    def rate(
        self, constraint: Constraint, users: int, within: ProtocolClass = ProtocolClass.BLACKBOARD
    ) -> Rate:
        """The order of the least risk, given many users.

        Args:
            constraint: The limit on each user's report, a `Bits` or a `LocalPrivacy`.
            users: The number of users.
            within: The widest class of protocol that is allowed. Only a test's rate depends on it.

        Returns:
            The order, which is not a bound.

        Raises:
            ValueError: If `users` is under 1.
        """

    @abstractmethod
    def hard_case(self) -> Floats:
        """A truth that is the worst, or nearly so, for the best protocols: `dim` probabilities or means."""

    @abstractmethod
    def draw(self, truth: Floats, users: int, rng: np.random.Generator) -> NDArray[Any]:
        """Draw the users' data.

        Args:
            truth: The `dim` probabilities or means, as `hard_case` gives them.
            users: The number of users.
            rng: The generator to draw from.

        Returns:
            A symbol or a row for each user, as a protocol's `encode` takes them.
        """

    @abstractmethod
    def _protocols(self, constraint: Constraint) -> Iterator[Protocol]: ...

    @abstractmethod
    def _solved_by(self, protocol: Protocol) -> bool: ...

    def accepts(self, protocol: Protocol) -> bool:
        """Whether a protocol is one for this problem.

        Args:
            protocol: Any protocol.

        Returns:
            True if it takes this problem's data, of the same `dim`, and answers its question.
        """
        return protocol.dim == self.dim and self._solved_by(protocol)

    def planned_risk(self, protocol: Protocol, users: int) -> float:
        """The risk by which `best_protocol` ranks a protocol.

        Args:
            protocol: A protocol for this problem.
            users: The number of users.

        Returns:
            Its worst risk, or an approximation where that has no formula. It is infinite if the users are
            too few for the protocol to run.
        """
        return protocol._planning_risk(users)


@dataclass(frozen=True)
class Bernoulli(Problem):
    """Each user holds `dim` independent bits. Estimate their probabilities.

    Args:
        dim: The number of bits that a user holds.

    Raises:
        ValueError: If `dim` is under 1.
    """

    name = "bernoulli"
    dim: int = 1

    def lower_bound(self, constraint: Constraint, users: int) -> Bound:
        if self.dim == 1:
            return bounds.bernoulli_risk(users=users, constraint=constraint)
        return bounds.product_bernoulli_risk(users=users, dim=self.dim, constraint=constraint)

    def rate(
        self, constraint: Constraint, users: int, within: ProtocolClass = ProtocolClass.BLACKBOARD
    ) -> Rate:
        return bounds.mean_risk_rate(users=users, dim=self.dim, constraint=constraint)

    def hard_case(self) -> Floats:
        return np.full(self.dim, 0.5)

    def draw(self, truth: Floats, users: int, rng: np.random.Generator) -> NDArray[Any]:
        return rng.random((users, self.dim)) < truth

    def _solved_by(self, protocol: Protocol) -> bool:
        return isinstance(protocol, CoordinateSampling)

    def _protocols(self, constraint: Constraint) -> Iterator[Protocol]:
        yield CoordinateSampling(self.dim, **asdict(constraint))


@dataclass(frozen=True)
class Gaussian(Problem):
    """Each user holds a draw of N(theta, noise_var I). Estimate theta, whose entries lie within `radius`.

    Args:
        dim: The number of coordinates.
        radius: The largest size of a coordinate of the mean, in the units of the data.
        noise_var: The variance of each coordinate of a user's row.

    Raises:
        ValueError: If `dim` is under 1, or `radius` or `noise_var` is not positive.
    """

    name = "gaussian"
    radius: float = 1.0
    noise_var: float = 1.0

    def lower_bound(self, constraint: Constraint, users: int) -> Bound:
        return bounds.gaussian_risk(users=users, constraint=constraint, **asdict(self))

    def rate(
        self, constraint: Constraint, users: int, within: ProtocolClass = ProtocolClass.BLACKBOARD
    ) -> Rate:
        rate = bounds.mean_risk_rate(users=users, dim=self.dim, constraint=constraint)
        return replace(rate, value=rate.value * self.noise_var)

    def hard_case(self) -> Floats:
        return np.resize([0.9 * self.radius, -0.9 * self.radius], self.dim)

    def draw(self, truth: Floats, users: int, rng: np.random.Generator) -> NDArray[Any]:
        return rng.normal(truth, np.sqrt(self.noise_var), (users, self.dim))

    def _solved_by(self, protocol: Protocol) -> bool:
        return isinstance(protocol, OnGaussians) and protocol.noise_var == self.noise_var

    def _protocols(self, constraint: Constraint) -> Iterator[Protocol]:
        settings = asdict(self) | asdict(constraint)
        yield GaussianSigns(**settings)
        yield SequentialSigns(**settings)
        if not isinstance(constraint, Bits):
            widest = PrivUnitG(**settings)
            yield from (
                replace(widest, clip=float((widest.clip or 0.0) * share))
                for share in 1 - np.linspace(0, 0.98, 16) ** 2
            )


@dataclass(frozen=True)
class Distribution(Problem):
    """Each user holds one of `dim` symbols. Estimate their law.

    Args:
        dim: The number of symbols.

    Raises:
        ValueError: If `dim` is under 2.
    """

    name = "distribution"

    def lower_bound(self, constraint: Constraint, users: int) -> Bound:
        return bounds.distribution_risk(users=users, dim=self.dim, constraint=constraint)

    def rate(
        self, constraint: Constraint, users: int, within: ProtocolClass = ProtocolClass.BLACKBOARD
    ) -> Rate:
        return bounds.distribution_risk_rate(users=users, dim=self.dim, constraint=constraint)

    def hard_case(self) -> Floats:
        return np.full(self.dim, 1 / self.dim)

    def draw(self, truth: Floats, users: int, rng: np.random.Generator) -> NDArray[Any]:
        return rng.choice(self.dim, users, p=truth)

    def _solved_by(self, protocol: Protocol) -> bool:
        return isinstance(protocol, OnSymbols) and not isinstance(protocol, Tester)

    def _protocols(self, constraint: Constraint) -> Iterator[Protocol]:
        kinds: list[type[Protocol]] = [BlockHadamard]
        kinds += [RandomPartition, HashedResponse] if self.dim <= _FEW_SYMBOLS else [AffinePartition]
        if not isinstance(constraint, Bits):
            kinds = [RandomizedResponse, *kinds, SubsetSelection]
        elif (self.dim - 1).bit_length() <= constraint.bits:
            kinds = [PlainSymbol]
        return (kind(self.dim, **asdict(constraint)) for kind in kinds)


@dataclass(frozen=True)
class Uniformity(Distribution):
    """Test whether the law of `dim` symbols is uniform, or at least `distance` from it in total variation.

    Args:
        dim: The number of symbols.
        distance: It is positive and at most 1/2, or (1 - 1 / dim) / 2 for an odd `dim`.

    Raises:
        ValueError: If `dim` is under 2 or `distance` is outside its range.
    """

    name, loss = "uniformity", "chance of error"
    distance: float = 0.1

    def lower_bound(self, constraint: Constraint, users: int) -> Bound:
        return bounds.uniformity_error(users=users, constraint=constraint, **asdict(self))

    def rate(
        self, constraint: Constraint, users: int, within: ProtocolClass = ProtocolClass.BLACKBOARD
    ) -> Rate:
        """The order of the users that a test needs.

        Args:
            constraint: The limit on each user's report, a `Bits` or a `LocalPrivacy`.
            users: It has no effect.
            within: The widest class of protocol that is allowed. Any past public coins counts as public
                coins.

        Returns:
            The order of the number of users, which is not a bound.
        """
        return bounds.uniformity_users_rate(
            constraint=constraint, within=min(within, ProtocolClass.PUBLIC_COINS), **asdict(self)
        )

    def hard_case(self) -> Floats:
        return bounds.paninski(
            np.random.default_rng(0).choice([1, -1], self.dim // 2), self.distance, self.dim
        )

    def _solved_by(self, protocol: Protocol) -> bool:
        return isinstance(protocol, Tester)

    def _protocols(self, constraint: Constraint) -> Iterator[Protocol]:
        return (kind(self.dim, **asdict(constraint)) for kind in (PrivateCoinTester, PublicCoinTester))

    def planned_risk(self, protocol: Protocol, users: int) -> float:
        return protocol._planning_error(users, self.distance) if isinstance(protocol, Tester) else np.inf
