"""Times contenders in groups, and prints each one's speed over the first of its group."""

import time
from collections import defaultdict

import pytest

_groups = defaultdict(list)


@pytest.fixture
def timed(benchmark):
    def run(group, name, function, *, items=None, note=None):
        """`note` turns the function's result into a few words, such as the bits that it took."""
        for _ in range(2):  # The first call may load tables or compile, which matters if it is short.
            start = time.perf_counter()
            result = function()
            if (seconds := time.perf_counter() - start) > 2:
                break
        benchmark.group = group
        iterations = max(int(0.002 / seconds), 1)
        benchmark.pedantic(
            function,
            iterations=iterations,
            rounds=min(max(int(1 / seconds / iterations), 2 if seconds < 5 else 1), 200),
        )
        if benchmark.stats:
            _groups[group].append((name, benchmark.stats.stats.min, items, note(result) if note else ""))

    return run


def pytest_terminal_summary(terminalreporter):
    terminalreporter.section("best time, and speed over the first of each group")
    for group, rows in _groups.items():
        terminalreporter.line(f"\n{group}")
        first = rows[0][1] / (rows[0][2] or 1)
        for name, seconds, items, note in rows:
            each = seconds / (items or 1)
            unit, size = next(
                pair for pair in (("s", 1), ("ms", 1e-3), ("us", 1e-6), ("ns", 0)) if each >= pair[1]
            )
            shown = f"{each / (size or 1e-9):8.3g} {unit}"
            terminalreporter.line(f"  {name:34}{shown:12}{first / each:10.2f}x  {note}".rstrip())
