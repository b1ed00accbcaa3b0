"""The paper's model, with values for its parameters."""

from dataclasses import KW_ONLY, dataclass
from typing import TypedDict

import numpy as np

from fedshrink import bounds
from fedshrink._base import checks
from fedshrink._base.arrays import Floats
from fedshrink._base.text import counted

# A trial holds about ten arrays of this many floats.
MAX_CELLS = 10**8


class Sizes(TypedDict):
    """The arguments `users`, `dim`, `noise_var` and `population_var` of the functions of `regret`."""

    users: int
    dim: int
    noise_var: float
    population_var: float


@dataclass(frozen=True)
class Setting:
    """The paper's model. The population's mean mu is D (+1, -1, ...), on the ball's edge.

    Args:
        users: m, the number of users.
        samples: n, the number of samples that each has.
        dim: d, the number of coordinates.
        sample_var: sigma_o**2, the variance of one sample about its user's true mean.
        population_var: sigma**2, the variance of true means about mu.
        max_population_var: S**2, the most that the schemes must allow for. By default it is the truth.
        radius: D, in |mu|**2 <= dim * D**2.

    Raises:
        ValueError: If a size is under 1 or too large, `sample_var` or `radius` is not positive, or
            `population_var` is negative or over `max_population_var`.
    """

    users: int
    samples: int
    dim: int
    _: KW_ONLY
    sample_var: float = 1.0
    population_var: float = 1.0
    max_population_var: float | None = None
    radius: float = 1.0

    def __post_init__(self) -> None:
        for name in ("users", "samples", "dim"):
            object.__setattr__(
                self,
                name,
                checks.integer(name, getattr(self, name), most=MAX_CELLS if name == "dim" else 10**12),
            )
        checks.positive("sample_var", self.sample_var)
        checks.positive("radius", self.radius, 1e140)
        checks.number("population_var", self.population_var, 0)
        if self.max_population_var is not None:
            checks.number("max_population_var", self.max_population_var, self.population_var)

    def __str__(self) -> str:
        users, samples = counted(self.users, "user"), counted(self.samples, "sample")
        return f"{users}, {samples} each, {counted(self.dim, 'coordinate')}"

    @property
    def noise_var(self) -> float:
        """The variance of a user's mean about its true mean."""
        return self.sample_var / self.samples

    @property
    def mean(self) -> Floats:
        """The population's mean mu, whose `dim` entries are `radius` and -`radius` in turn."""
        return np.resize([self.radius, -self.radius], self.dim).astype(np.float64)

    @property
    def sizes(self) -> Sizes:
        """The keyword arguments that every function of `regret` takes, for this setting."""
        return Sizes(
            users=self.users, dim=self.dim, noise_var=self.noise_var, population_var=self.population_var
        )

    @property
    def signal_var(self) -> float:
        """The mean square of a coordinate of x that an encoder must allow for, since it does not know mu."""
        return self.noise_var + self.radius**2 + (self.max_population_var or self.population_var)

    def paper(self) -> bounds.PaperParameters:
        """The parameters that Theorem IV.3 gives the paper's scheme in this setting."""
        return bounds.paper_parameters(
            **self.sizes, max_population_var=self.max_population_var, radius=self.radius
        )

    def lower_bound(self, bits: float) -> bounds.Bound:
        """The least regret that a scheme can have over the whole ball.

        Args:
            bits: The payload bits a coordinate. They may be infinite.

        Returns:
            A lower bound on the users' worst-case total regret.

        Raises:
            ValueError: If `bits` is negative.
        """
        return bounds.personalized_regret(**self.sizes, bits=bits * self.dim, radius=self.radius)

    def draw(self, rng: np.random.Generator) -> Floats:
        """Draw each user's mean of its samples, which is all that any estimator needs of them.

        Args:
            rng: The generator to draw from.

        Returns:
            The means, of shape (users, dim).

        Raises:
            ValueError: If users times coordinates is over 10**8.
        """
        if self.users * self.dim > MAX_CELLS:
            raise ValueError(
                f"a simulation may have at most {MAX_CELLS:,} users times coordinates, not "
                f"{self.users * self.dim:,}"
            )
        return rng.normal(self.mean, np.sqrt(self.population_var + self.noise_var), (self.users, self.dim))
