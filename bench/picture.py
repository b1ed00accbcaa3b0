"""Draws docs/regret.png, the README's picture. It takes a few minutes."""

from pathlib import Path

from fedshrink import plot
from fedshrink.simulation import Setting, plan_scheme, sweep

if __name__ == "__main__":
    setting = Setting(users=100, samples=10, dim=16)
    own = [plan_scheme(setting, "own-sample", bits) for bits in (1.2, 1.5, 2, 3, 5)]
    paper = [plan_scheme(setting, "paper", bits) for bits in (6, 7, 8, 10)]
    results = sweep(own, trials=1000, progress=True) + sweep(paper, trials=200, progress=True)
    plot.regret(results).savefig(Path(__file__).parent.parent / "docs" / "regret.png", dpi=110)
