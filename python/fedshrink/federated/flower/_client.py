"""The ClientApp. It answers four queries, and sends nothing but what each is for."""

import logging
from collections.abc import Callable
from typing import Any
from urllib.parse import quote

import numpy as np
from flwr.app import ConfigRecord, Context, Message, RecordDict
from flwr.clientapp import ClientApp

from fedshrink._base import checks
from fedshrink.federated._pilot import FEWEST_RECORDS, has_enough, pilot_message
from fedshrink.federated._plan import Plan
from fedshrink.population import Estimates, Population
from fedshrink.tables import Summaries, as_summaries

RECORD = "fedshrink"

Load = Callable[[Context], Any]
Keep = Callable[[Context, Estimates], None]


def _client_id(context: Context) -> str:
    return str(context.node_config.get("client", context.node_config.get("partition-id", context.node_id)))


def _write_locally(context: Context, estimates: Estimates) -> None:
    default = f"estimates-{quote(_client_id(context), safe='')}.csv"
    estimates.write(str(context.node_config.get("estimates", default)))


def _refuse_few(summary: Summaries, fewest: int) -> None:
    if summary.counts.any() and not has_enough(summary.counts, fewest)[0]:
        raise ValueError(f"this client sends no summary of under {fewest} records")


def _answer(query: Any, records: Any, context: Context, keep: Keep, min_records: int) -> dict[str, Any]:
    match query["stage"]:
        case "hello":
            summary = as_summaries(records)
            counts = np.minimum(np.ceil(summary.counts[0]), FEWEST_RECORDS).astype(int).tolist()
            return {
                "client": _client_id(context),
                "columns": list(summary.labels.columns),
                "counts": counts,
            } | summary.moments.traits.roles.used()
        case "pilot":
            summary = as_summaries(records, columns=query["columns"])
            _refuse_few(summary, max(min_records, FEWEST_RECORDS))
            return {"summary": pilot_message(summary, _client_id(context))}
        case "encode":
            plan = Plan.from_json(query["plan"])
            _refuse_few(
                summary := as_summaries(records, columns=plan.columns, expected=plan.roles), min_records
            )
            return {"message": plan.encode(summary, _client_id(context))}
        case "publish":
            population = Population.from_json(query["population"])
            keep(
                context,
                population.personalize(
                    as_summaries(
                        records, columns=population.columns, expected=population.structure.roles
                    ).named(_client_id(context))
                ),
            )
            return {"kept": True}
    raise ValueError(f"there is no stage {query['stage']!r}")


def client_app(load: Load, keep: Keep = _write_locally, *, min_records: int = 1) -> ClientApp:
    """A ClientApp whose records are `load(context)`: a table, an array, or its `Summaries`.

    For trials, covariates and the like, `load` returns `summarize(table, covariates=...)`.

    The node's config may set `client`, its id. Its estimates go to `keep(context, estimates)`, and by
    default to the file `estimates` of that config, or to estimates-ID.csv in the node's folder.
    With under `min_records` in a column it sends no means at all, and still gets its estimates.
    """
    app, fewest = ClientApp(), checks.integer("min_records", min_records)

    @app.query()
    def query(message: Message, context: Context) -> Message:
        try:
            reply = ConfigRecord(_answer(message.content[RECORD], load(context), context, keep, fewest))
        except (Exception, SystemExit):
            # Flower would send the exception's text, which can quote a record. This log stays on the node.
            logging.getLogger("fedshrink").exception("This client could not answer the server")
            reply = ConfigRecord({"failed": True})
        return Message(RecordDict({RECORD: reply}), reply_to=message)

    return app
