"""The paper's encoder, decoder and Zipf code in plain Python, as section IV-A prints them.

This is the version to learn from, and the benchmark's baseline. It scans about 2**bits candidates,
so it suits only a few coordinates at a few bits. Its messages are strings of "0" and "1".

>>> message = encode([0.5, -1.0], noise_std=0.25, signal_std=1.0, seed=7)
>>> y = decode(message, dim=2, noise_std=0.25, signal_std=1.0, seed=7)
>>> math.dist(y, [0.5, -1.0]) < 1
True
"""

import functools
import heapq
import itertools
import math
import random
from collections.abc import Iterator, Sequence

__all__ = ["decode", "encode", "search", "zipf_decode", "zipf_encode", "zipf_exponent"]

# About a quarter of an hour of scanning.
MAX_DRAWS = 2**30


def _candidates(dim: int, noise_std: float, signal_std: float, seed: int) -> Iterator[list[float]]:
    """Y_1, Y_2, ...: the shared draws from the proposal Q = N(0, signal_std**2 + noise_std**2)."""
    for name, value in (("dim", dim), ("noise_std", noise_std), ("signal_std", signal_std)):
        if not 0 < value < math.inf:
            raise ValueError(f"{name} must be positive and finite, not {value}")
    gauss, proposal_std = random.Random(f"candidates {seed}").gauss, math.hypot(signal_std, noise_std)
    return ([gauss(0, proposal_std) for _ in range(dim)] for _ in itertools.count())


def search(x: Sequence[float], noise_std: float, signal_std: float, seed: int) -> tuple[int, list[float]]:
    """Find the candidate to send: K = argmin T_k q(Y_k) / p(Y_k).

    Args:
        x: The vector to send.
        noise_std: The standard deviation of the channel's noise, in the units of the vector.
        signal_std: The root mean square that the encoder expects of an entry, in the same units.
        seed: The seed that the encoder and the decoder share.

    Returns:
        K, counted from 1, and the candidate Y_K, which is N(x, noise_std**2 I).

    Raises:
        ValueError: If `x` is empty or not finite, a standard deviation is not positive and finite, or the
            search would take over about 2**30 draws.
    """
    candidates = _candidates(len(x), noise_std, signal_std, seed)
    x = [float(value) for value in x]
    if not all(map(math.isfinite, x)):
        raise ValueError(f"x must be finite, not {x}")
    # The largest value of log(p / q). It bounds how much any later candidate can gain.
    log_scale = len(x) * math.log(math.hypot(signal_std, noise_std) / noise_std)
    log_peak = log_scale + sum(value / signal_std * value / signal_std for value in x) / 2
    if log_peak > math.log(MAX_DRAWS / len(x)):
        raise ValueError(
            f"this search would scan about 2**{log_peak / math.log(2):.0f} candidates, which could take "
            "hours; "
            "use fewer coordinates, or Channel(method='paper')"
        )
    # The times have a generator of their own: sharing the candidates' would bias Y_K.
    gap = random.Random(f"times {seed}").expovariate
    noise_var, proposal_var = noise_std**2, noise_std**2 + signal_std**2
    time, best_score, best = 0.0, math.inf, (0, x)
    for index, y in enumerate(candidates, start=1):
        time += gap(1.0)
        log_time = math.log(time)
        if log_time - log_peak >= best_score:
            break
        score = (
            log_time - log_scale + (math.dist(y, x) ** 2 / noise_var - math.hypot(*y) ** 2 / proposal_var) / 2
        )
        if score < best_score:
            best_score, best = score, (index, y)
    return best


def zipf_exponent(bits: float) -> float:
    """The paper's lambda, the exponent of the Zipf code that suits a mutual information of `bits` bits."""
    return 1 + 1 / (bits + math.log2(math.e) / math.e + 1)


@functools.lru_cache
def _zipf_code(exponent: float) -> dict[int, str]:
    """Huffman's code for buckets of integers that share their length and three leading digits."""
    if not 1 < exponent < math.inf:
        raise ValueError(f"exponent must be finite and above 1, not {exponent}")
    masses = {k: k**-exponent for k in range(1, 8)}
    for raw, leading in itertools.product(range(1, 125), range(4, 8)):
        start, end = (leading << raw) - 0.5, (leading + 1 << raw) - 0.5
        masses[leading << raw] = (start ** (1 - exponent) - end ** (1 - exponent)) / (exponent - 1)
    codes, heap = dict.fromkeys(masses, ""), sorted((mass, [first]) for first, mass in masses.items())
    while len(heap) > 1:
        (mass_0, zeros), (mass_1, ones) = heapq.heappop(heap), heapq.heappop(heap)
        for digit, buckets in (("0", zeros), ("1", ones)):
            codes.update((first, digit + codes[first]) for first in buckets)
        heapq.heappush(heap, (mass_0 + mass_1, zeros + ones))
    return codes


def zipf_encode(index: int, exponent: float) -> str:
    """Write an integer in the Zipf code.

    Args:
        index: The integer, from 1 to 2**127 - 1.
        exponent: The Zipf law's exponent, which is above 1.

    Returns:
        The codeword, in "0" and "1": that of the integer's bucket, then its other digits.

    Raises:
        ValueError: If `index` or `exponent` is outside its range.
    """
    if not 1 <= index < 2**127:
        raise ValueError(f"index must be from 1 to 2**127 - 1, not {index}")
    raw = max(index.bit_length() - 3, 0)
    return _zipf_code(exponent)[index >> raw << raw] + f"{index:b}"[3:]


def zipf_decode(bits: str, exponent: float) -> tuple[int, int]:
    """Read one integer of the Zipf code.

    Args:
        bits: A string of "0" and "1" that starts with a codeword.
        exponent: The Zipf law's exponent, which is above 1.

    Returns:
        The integer, and its codeword's length in bits.

    Raises:
        ValueError: If `bits` ends inside the codeword, or `exponent` is outside its range.
    """
    for first, code in _zipf_code(exponent).items():
        end = len(code) + max(first.bit_length() - 3, 0)
        if bits.startswith(code) and end <= len(bits):
            return first + int("0" + bits[len(code) : end], 2), end
    raise ValueError("the bits end inside a codeword")


def _exponent(dim: int, noise_std: float, signal_std: float) -> float:
    return zipf_exponent(dim * math.log2(math.hypot(signal_std, noise_std) / noise_std))


def encode(x: Sequence[float], noise_std: float, signal_std: float, seed: int) -> str:
    """Encode a vector. Give each message its own seed.

    Args:
        x: The vector to send.
        noise_std: The standard deviation of the channel's noise, in the units of the vector.
        signal_std: The root mean square that the encoder expects of an entry, in the same units.
        seed: The seed that the encoder and the decoder share.

    Returns:
        The message, as a string of "0" and "1".

    Raises:
        ValueError: If `x` is empty or not finite, a standard deviation is not positive and finite, or the
            search would take over about 2**30 draws.
    """
    index, _ = search(x, noise_std, signal_std, seed)
    return zipf_encode(index, _exponent(len(x), noise_std, signal_std))


def decode(message: str, dim: int, noise_std: float, signal_std: float, seed: int) -> list[float]:
    """Decode a message, by drawing the shared candidates again.

    Args:
        message: The string that `encode` returned.
        dim: The length of the vector.
        noise_std: The standard deviation of the channel's noise, in the units of the vector.
        signal_std: The root mean square that the encoder expects of an entry, in the same units.
        seed: The seed that the encoder and the decoder share.

    Returns:
        Y_K, which is the encoded vector plus normal noise of standard deviation `noise_std`.

    Raises:
        ValueError: If `message` is not one codeword of an index within reach, or `dim` or a standard
            deviation is not positive and finite.
    """
    candidates = _candidates(dim, noise_std, signal_std, seed)
    index, length = zipf_decode(message, _exponent(dim, noise_std, signal_std))
    if length < len(message) or index * dim > 64 * MAX_DRAWS:
        raise ValueError("this is not a message that encode makes")
    return next(itertools.islice(candidates, index - 1, None))
