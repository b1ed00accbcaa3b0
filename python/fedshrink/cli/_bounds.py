"""`fedshrink bounds`."""

import math
from argparse import Namespace
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from fedshrink import bounds, protocols, simulation
from fedshrink._text import Table
from fedshrink.bounds import Bound, Rate
from fedshrink.cli import _figures
from fedshrink.cli._theory import as_json, problem_of, scheme_options, setting_of, users_of
from fedshrink.cli._write import check_outputs, report

Row = dict[str, Any]


def _row(result: Bound | Rate) -> Row:
    return {
        "name": result.name,
        "kind": f"certified {result.side} bound" if isinstance(result, Bound) else "rate only",
        "covers": str(result.covers[-1]),
        "over": result.over,
        "value": result.value,
    }


def _achieved(name: str, kind: str, covers: bounds.ProtocolClass, over: str, value: float) -> Row:
    return {"name": name, "kind": kind, "covers": str(covers), "over": over, "value": value}


def _table(title: str, rows: list[Row]) -> Table:
    return Table(
        title, ["result", "kind", "up to", "over", "value"], [list(row.values()) for row in rows], labels=4
    )


def _regrets(options: Namespace, setting: simulation.Setting, bits: float | None) -> Iterator[Row]:
    sizes, budget = setting.sizes, math.inf if bits is None else bits * setting.dim
    variances = {"noise_var": setting.noise_var, "population_var": setting.population_var}
    yield _row(setting.lower_bound(math.inf if bits is None else bits))
    if setting.users >= 4 and setting.dim >= 5:
        yield _row(bounds.fano_regret(**sizes, bits=budget, radius=setting.radius))
    yield _row(bounds.minimax_regret(dim=setting.dim, **variances))
    if setting.dim == 1:
        yield _row(bounds.le_cam_regret(**variances, exact=False))
    yield _row(bounds.regret_rate(dim=setting.dim, **variances))
    if setting.users >= 2:
        yield _row(bounds.constrained_regret_rate(**sizes, bits=budget))
    for name in options.scheme or ["own-sample", "paper"]:
        # A scheme that was not asked for by name is left out where it cannot run.
        with suppress(*([] if options.scheme else [ValueError])):
            scheme = simulation.plan_scheme(setting, name, bits, **scheme_options(options))
            label, regret = f"{name} scheme, {scheme.bits:.3g} bits", float(scheme.regret)
            yield _achieved(
                label, "predicted", bounds.ProtocolClass.PUBLIC_COINS, "mu = D (1, -1, ...)", regret
            )


def _personalized(options: Namespace) -> None:
    setting = setting_of(options)
    results: list[Row] = []
    text: list[object] = []
    for bits in options.bits or [None]:
        rows = list(_regrets(options, setting, bits))
        results.append({"bits": bits, "lower_bound": rows[0]["value"], "results": rows})
        limit = "no limit on bits" if bits is None else f"{bits:g} payload bits a coordinate"
        text.append(_table(f"Total regret of {setting}, with {limit}", rows))
    for name in [] if options.target is None else options.scheme or ["own-sample", "paper"]:
        needed = simulation.plan_bits(setting, options.target, name, **scheme_options(options)).bits
        text.append(
            f"For a regret of {options.target:g}, the {name} scheme needs {needed:.3g} bits a coordinate."
        )
        for result in results:
            result.setdefault("bits_needed", {})[name] = needed
    report(as_json(results) if options.json else "\n\n".join(map(str, text)))
    _figures.save(
        options.plot, lambda plot: plot.planned_regret(setting, options.bits or [], **scheme_options(options))
    )


def _lecture(options: Namespace) -> None:
    problem, constraint, within = problem_of(options)
    sizes, needed = users_of(options, problem, constraint, within)
    results: list[Row] = []
    text: list[object] = []
    for users in sizes:
        bound, protocol = (
            problem.lower_bound(constraint, users),
            protocols.best_protocol(problem, constraint, users, within),
        )
        name, risk = type(protocol).__name__, problem.planned_risk(protocol, users)
        kind = "approximate" if protocol.worst_risk(users) is None else "exact worst case"
        rows = [
            _row(bound),
            _achieved(name, kind, protocol.protocol_class, bound.over, risk),
            _row(problem.rate(constraint, users)),
        ]
        summary = {"users": users, "lower_bound": bound, "protocol": name, "risk": risk, "results": rows}
        results.append(summary | (needed.to_dict() if needed else {}))
        text.append(
            _table(f"{problem.loss.capitalize()} for {problem!r}, {users:,} users, under {constraint}", rows)
        )
    report(as_json(results) if options.json else "\n\n".join(map(str, [*text, needed] if needed else text)))
    _figures.save(
        options.plot, lambda plot: plot.risk(problem, constraint, sizes, within=within, target=options.target)
    )


def evaluate(options: Namespace) -> None:
    check_outputs([options.plot], [])
    _figures.check(options.plot)
    (_personalized if options.problem == "personalized" else _lecture)(options)
