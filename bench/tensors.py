"""`compress` against EDEN, QSGD and a dithered quantizer, at equal bytes. It needs the 'peers' extra.

python bench/tensors.py [error] [size] [speed]

It fetches timm/resnet18.a1_in1k, 47 MB, from Hugging Face.
"""

import functools
import os
import sys
import timeit

import fedshrink as fs
import numpy as np
import srrcomp
import torch
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file
from scipy.optimize import brentq
from sklearn.datasets import load_digits

BITS = (0.25, 0.5, 1, 2, 4)
EDEN = srrcomp.Eden("torch", max_padding_overhead=0.005)


def normal(size=2**20):
    return {"x": np.random.default_rng(0).normal(size=size).astype(np.float32)}


def resnet():
    state = load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))
    return {name: array for name, array in state.items() if name.endswith(("weight", "bias"))}


def updates(hidden):
    """Ten clients' updates in the fifth round of FedAvg on digits. Each client holds two classes."""
    torch.manual_seed(0)
    digits = load_digits()
    x, y = torch.tensor(digits.data / 16, dtype=torch.float32), torch.tensor(digits.target)
    owners = (y - torch.arange(len(y)) % 2) % 10
    network = torch.nn.Sequential(torch.nn.Linear(64, hidden), torch.nn.ReLU(), torch.nn.Linear(hidden, 10))
    model = {name: tensor.clone() for name, tensor in network.state_dict().items()}
    for _ in range(5):
        found = []
        for client in range(10):
            network.load_state_dict(model)
            optimizer, own = torch.optim.SGD(network.parameters(), 0.1), torch.where(owners == client)[0]
            for batch in own[torch.randperm(len(own))].split(16):
                optimizer.zero_grad()
                torch.nn.functional.cross_entropy(network(x[batch]), y[batch]).backward()
                optimizer.step()
            found.append({name: tensor - model[name] for name, tensor in network.state_dict().items()})
        model = {name: tensor + sum(each[name] for each in found) / 10 for name, tensor in model.items()}
    return [{name: tensor.numpy() for name, tensor in each.items()} for each in found]


def flat(state):
    return np.concatenate([array.ravel() for array in state.values()])


# Each codec gives the bits that it took in all, and its sum of squared errors.
def ours(state, bits, seed):
    data = fs.compress(state, bits, seed=seed, stream=0)
    return 8 * len(data), np.sum((flat(fs.decompress(data, seed=seed, stream=0)) - flat(state)) ** 2.0)


def eden(state, bits, seed):
    """Under one bit it keeps a shared random subset and scales it up, which leaves it unbiased."""
    x = flat(state)
    kept = np.random.default_rng(seed + 1).permutation(len(x))[: round(min(bits, 1) * len(x))]
    parts, y = EDEN.compress(torch.from_numpy(x[kept]), max(bits, 1), seed), np.zeros(len(x))
    y[kept] = EDEN.decompress(parts).numpy() * (len(x) / len(kept))
    return sum(8 * part["packed_bins"].nbytes + 32 for part in parts), np.sum((y - x) ** 2)


def code_length(symbols, contexts):
    """The empirical entropy given the contexts, and 4 bits for each count in the table."""
    table = np.bincount((symbols - symbols.min()) * 16 + contexts, minlength=16 * (np.ptp(symbols) + 1))
    table = table.reshape(-1, 16)
    used = table > 0
    return (table[used] * np.log2(np.broadcast_to(table.sum(0), table.shape)[used] / table[used]) + 4).sum()


def stochastic_rounding(x, dither):
    symbols = np.floor(x + dither).astype(int)
    return code_length(symbols, 0), np.sum((symbols - x) ** 2)


def subtractive_dither(x, dither):
    symbols = np.rint(x + dither).astype(int)
    length = min(code_length(symbols, (dither * bins).astype(int)) for bins in (2, 4, 16))
    return length, np.sum((symbols - dither - x) ** 2)


def quantized(quantizer, state, bits, seed, power=0):
    """A tensor's step is in proportion to this `power` of its root mean square. Names cost nothing."""
    rng = np.random.default_rng(seed + 1)
    arrays = [array.ravel().astype(float) for array in state.values() if array.any()]
    parts = [(x, rng.random(len(x)), np.mean(x**2) ** (power / 2)) for x in arrays]

    def run(log_step, most):
        total = np.zeros(2)
        for x, dither, unit in parts:
            step, stride = unit * 2**log_step, 2 * (len(x) // most // 2) + 1
            length, error = quantizer(x[::stride] / step, dither[::stride])
            total += stride * np.array([length, error * step**2])
        return total

    budget, middle = bits * len(flat(state)), (1 - power) * np.log2(flat(state).std())
    return run(brentq(lambda at: run(at, 2**16)[0] - budget, middle - 9, middle + 12, xtol=0.002), 2**40)


def better_step(quantizer, powers):
    def codec(state, bits, seed):
        return min(
            (quantized(quantizer, state, bits, seed, power) for power in powers), key=lambda run: run[1]
        )

    return codec


CODECS = {
    "compress": ours,
    "EDEN": eden,
    "QSGD": better_step(stochastic_rounding, (0, 1)),
    "dithered": better_step(subtractive_dither, (0, 0.5)),
}


def error():
    print("Squared error over the sum of squares (bits taken), and each rival's error over ours.\n")
    print(f"| data | bits | {' | '.join(CODECS)} |\n|{'---|' * (2 + len(CODECS))}")
    sets = {
        "normal": [normal()],
        "updates, 4,810": updates(64),
        "updates, 76,810": updates(1024),
        "Student's t, 3": [{"x": np.random.default_rng(0).standard_t(3, 2**18).astype(np.float32)}],
        "ResNet-18": [resnet()],
    }
    for name, states in sets.items():
        values = np.concatenate([flat(state) for state in states]).astype(float)
        for bits in BITS:
            totals = [
                np.sum([codec(state, bits, seed) for seed, state in enumerate(states)], 0)
                / [len(values), values @ values]
                for codec in CODECS.values()
            ]
            cells = [f"{totals[0][1]:.3g} ({totals[0][0]:.3f})"]
            cells += [f"{loss / totals[0][1]:.2f}x ({spent:.3f})" for spent, loss in totals[1:]]
            print(f"| {name} | {bits} | {' | '.join(cells)} |", flush=True)


def size(count=2**16, streams=10):
    print(f"\nPercent over the budget on {count:,} values: mean and deviation of {streams} streams.\n")
    print(f"| values | {' | '.join(map(str, (0.1, *BITS)))} |\n|{'---|' * (2 + len(BITS))}")
    rng = np.random.default_rng(0)
    x = rng.normal(size=count)
    sets = {
        "normal": x,
        "Student's t, 3": rng.standard_t(3, count),
        "Cauchy": rng.standard_cauchy(count),
        "80% zeros": x * (rng.random(count) < 0.2),
        "99% zeros": x * (rng.random(count) < 0.01),
        "row and column scales": x.reshape(256, -1)
        * rng.lognormal(size=(256, 1))
        * rng.lognormal(size=count // 256),
        "64 tensors": {f"layer.{at}": part * rng.lognormal() for at, part in enumerate(np.split(x, 64))},
    }
    for name, tensors in sets.items():
        cells = []
        for bits in (0.1, *BITS):
            lengths = [len(fs.compress(tensors, bits, seed=7, stream=stream)) for stream in range(streams)]
            excess = 100 * (8 * np.array(lengths) / count / bits - 1)
            cells.append(f"{excess.mean():+.1f} ± {excess.std(ddof=1):.1f}")
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def speed():
    # The core was told of every core at import, but can now run on one alone.
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    print("\nNanoseconds a value on one core, best of 3.\n")
    print(
        "| data | bits | compress | decompress | EDEN's compress | EDEN's decompress |\n" + "|---" * 6 + "|"
    )
    tiny = {str(at): part for at, part in enumerate(np.split(normal(2**18)["x"], 2**13))}
    for name, state, bits in [
        ("2^20 normal", normal(), 1),
        ("2^20 normal", normal(), 4),
        ("ResNet-18", resnet(), 2),
        ("8,192 tensors of 32", tiny, 4),
    ]:
        x = torch.from_numpy(flat(state))
        pack = functools.partial(fs.compress, state, bits, seed=7, stream=0)
        rival = functools.partial(EDEN.compress, x, bits, 7)
        unpack = functools.partial(fs.decompress, pack(), seed=7, stream=0)
        calls = [pack, unpack, rival, functools.partial(EDEN.decompress, rival())]
        times = [min(timeit.repeat(call, number=1, repeat=3)) / len(x) * 1e9 for call in calls]
        print(f"| {name} | {bits} | {' | '.join(f'{time:.0f}' for time in times)} |", flush=True)


if __name__ == "__main__":
    torch.set_num_threads(1)
    for table in (error, size, speed):
        if table.__name__ in sys.argv[1:] or not sys.argv[1:]:
            table()
