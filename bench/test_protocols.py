"""Client plus server, for 100,000 users, 256 symbols and epsilon = 1. Our coins come from the system."""

import fedshrink as fs
import numpy as np
import pytest

USERS, DIM, EPSILON = 100_000, 256, 1.0
SYMBOLS = np.random.default_rng(1).integers(DIM, size=USERS)
OURS = {
    "randomized response": "RandomizedResponse",
    "Hadamard": "BlockHadamard",
    "subset selection": "SubsetSelection",
    "unary encoding": "UnaryEncoding",
    "hashing": "HashedResponse",
}


def by_fedshrink(mechanism):
    protocol = getattr(fs.protocols, OURS[mechanism])(DIM, EPSILON)
    return lambda: protocol.estimate(protocol.encode(SYMBOLS))


def by_pure_ldp(mechanism):
    oracles, symbols = pytest.importorskip("pure_ldp.frequency_oracles"), (SYMBOLS + 1).tolist()
    prefix, options = {
        "randomized response": ("DE", {}),
        "Hadamard": ("HadamardResponse", {}),
        "unary encoding": ("UE", {"use_oue": True}),
        "hashing": ("LH", {"use_olh": True}),
    }[mechanism]

    def run():
        server = getattr(oracles, f"{prefix}Server")(EPSILON, DIM, **options)
        shared = [server.get_hash_funcs()] if mechanism == "Hadamard" else []
        client = getattr(oracles, f"{prefix}Client")(EPSILON, DIM, *shared, **options)
        server.aggregate_all([client.privatise(symbol) for symbol in symbols])
        return np.array(server.estimate_all(range(1, DIM + 1), suppress_warnings=True)) / USERS

    return run


def by_multi_freq_ldpy(mechanism):
    prefix = {
        "randomized response": "GRR",
        "subset selection": "SS",
        "unary encoding": "UE",
        "hashing": "LH",
    }[mechanism]
    oracle, symbols = (
        pytest.importorskip(f"multi_freq_ldpy.pure_frequency_oracles.{prefix}"),
        SYMBOLS.tolist(),
    )
    client, server = getattr(oracle, f"{prefix}_Client"), getattr(oracle, f"{prefix}_Aggregator_MI")
    shared = (EPSILON,) if prefix == "UE" else (DIM, EPSILON)
    return lambda: server([client(symbol, DIM, EPSILON) for symbol in symbols], *shared)


LIBRARIES = {"multi-freq-ldpy": by_multi_freq_ldpy, "pure-ldp": by_pure_ldp, "fedshrink": by_fedshrink}
LACKING = {("Hadamard", "multi-freq-ldpy"), ("subset selection", "pure-ldp")}


@pytest.mark.parametrize(
    ("mechanism", "library"),
    [(each, library) for each in OURS for library in LIBRARIES if (each, library) not in LACKING],
)
def test_mechanism(timed, mechanism, library):
    timed(
        mechanism,
        library,
        LIBRARIES[library](mechanism),
        note=lambda law: f"squared error {np.square(law - 1 / DIM).sum():.4f}",
    )


@pytest.mark.parametrize("bits", [1, 3, 4, 8, 13])
def test_many_symbols(timed, bits):
    protocol = fs.protocols.AffinePartition(10_000, bits=bits)
    symbols = np.random.default_rng(1).integers(protocol.dim, size=USERS)
    timed("10,000 symbols", f"{bits} bits", lambda: protocol.estimate(protocol.encode(symbols)))
