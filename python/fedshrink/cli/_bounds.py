"""`fedshrink bounds`."""

import math
from argparse import Namespace
from collections.abc import Iterator
from typing import Any

from fedshrink import bounds, protocols, simulation
from fedshrink._base.text import Table
from fedshrink.bounds import Bound, Rate
from fedshrink.cli import _figures
from fedshrink.cli._theory import as_json, problem_of, scheme_options, setting_of, users_of
from fedshrink.cli._write import check_outputs, report
from fedshrink.simulation import SCHEMES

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


def _table(title: str, rows: list[Row], notes: list[str]) -> Table:
    return Table(
        title,
        ["result", "kind", "up to", "over", "value"],
        [list(row.values()) for row in rows],
        notes,
        labels=4,
    )


def _regrets(
    options: Namespace, setting: simulation.Setting, bits: float | None, notes: list[str]
) -> Iterator[Row]:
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
    for name in options.scheme or SCHEMES:
        try:
            scheme = simulation.plan_scheme(setting, name, bits, **scheme_options(options))
        except ValueError as error:
            if options.scheme or options.block:
                raise
            notes.append(f"The {name} scheme cannot run here: {error}.")
            continue
        label, coins = f"{name} scheme, {scheme.bits:.3g} bits", bounds.ProtocolClass.PUBLIC_COINS
        yield _achieved(label, "predicted", coins, "mu = D (1, -1, ...)", float(scheme.regret))


def _personalized(options: Namespace) -> None:
    setting = setting_of(options)
    results: list[Row] = []
    text: list[object] = []
    for bits in options.bits or [None]:
        notes: list[str] = []
        rows = list(_regrets(options, setting, bits, notes))
        results.append({"bits": bits, "lower_bound": rows[0]["value"], "results": rows, "notes": notes})
        limit = "no limit on bits" if bits is None else f"{bits:g} payload bits a coordinate"
        text.append(_table(f"Total regret of {setting}, with {limit}", rows, notes))
    for name in [] if options.target is None else options.scheme or SCHEMES:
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
        bound, rate = problem.lower_bound(constraint, users), problem.rate(constraint, users, within)
        rows, notes = [_row(bound), _row(rate)], []
        result: Row = {"users": users, "lower_bound": bound}
        try:
            protocol = protocols.best_protocol(problem, constraint, users, within)
        except ValueError as error:
            notes.append(f"No protocol here can run: {error}.")
        else:
            result |= {
                "protocol": (name := type(protocol).__name__),
                "risk": (risk := problem.planned_risk(protocol, users)),
            }
            kind = "approximate" if protocol.worst_risk(users) is None else "worst case, unprojected"
            rows.insert(1, _achieved(name, kind, protocol.protocol_class, bound.over, risk))
        results.append(result | {"results": rows, "notes": notes} | (needed.to_dict() if needed else {}))
        title = f"{problem.loss.capitalize()} for {problem!r}, {users:,} users, under {constraint}"
        text.append(_table(title, rows, notes))
    report(as_json(results) if options.json else "\n\n".join(map(str, [*text, needed] if needed else text)))
    _figures.save(
        options.plot, lambda plot: plot.risk(problem, constraint, sizes, within=within, needed=needed)
    )


def evaluate(options: Namespace) -> None:
    check_outputs([options.plot], [])
    _figures.check(options.plot)
    (_personalized if options.problem == "personalized" else _lecture)(options)
