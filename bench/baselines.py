"""What a user could write or install in place of fedshrink's codec."""

import constriction
import numpy as np


class NumpyLayered:
    """The layered method in NumPy, with constriction's ANS coder: the fastest exact codec found elsewhere."""

    def __init__(self, dim, noise_std, seed):
        self.dim, self.noise_std, self.seed = dim, noise_std, seed
        self.model = constriction.stream.model.QuantizedGaussian(-(2**15), 2**15)
        self.rng = np.random.default_rng(seed)
        self.start = self.rng.bit_generator.state

    def _shared(self, stream):
        # Jumping one generator is several times faster than making one for each stream.
        self.rng.bit_generator.state = self.start
        self.rng.bit_generator.advance(stream << 64)
        step = 2 * self.noise_std * np.sqrt(self.rng.chisquare(3, self.dim))
        return step, self.rng.random(self.dim)

    def encode(self, x, stream):
        step, dither = self._shared(stream)
        coder = constriction.stream.stack.AnsCoder()
        coder.encode_reverse(np.rint(x / step - dither).astype(np.int32), self.model, -dither, 1 / step)
        return coder.get_compressed().tobytes()

    def decode(self, message, stream):
        step, dither = self._shared(stream)
        coder = constriction.stream.stack.AnsCoder(np.frombuffer(message, np.uint32))
        return step * (coder.decode(self.model, -dither, 1 / step) + dither)


def numpy_scan(x, noise_std, seed):
    """The paper's search over every candidate up to its stopping time, in batches. Returns the index."""
    rng, total_var = np.random.default_rng(seed), 1 + noise_std**2
    # Up to a constant, the log score is log T plus this weight times the squared distance to a target.
    weight, target = 0.5 / noise_std**2, x * np.sqrt(total_var)
    best, index, time, seen, batch = np.inf, 0, 0.0, 0, 256
    while not seen or np.log(time) < best:
        times = time + rng.standard_exponential(batch).cumsum()
        gaps = rng.standard_normal((batch, len(x))) - target
        scores = np.log(times) + weight * np.einsum("ij,ij->i", gaps, gaps)
        if scores[least := scores.argmin()] < best:
            best, index = scores[least], seen + least + 1
        time, seen, batch = times[-1], seen + batch, min(2 * batch, 2**14)
    return index
