"""Reads JSON records: one on each line, or an array of them."""

import json
import re
from typing import Any

import pyarrow as pa

from fedshrink.tables.files._grid import Grid
from fedshrink.tables.files._request import Request

_SPACE = re.compile(r"\s*")


def _record(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(record := dict(pairs)) < len(pairs):
        raise ValueError(f"a record has one key twice: {[key for key, _ in pairs]!r:.200}")
    return record


def read_json(data: bytes, request: Request) -> Grid:
    """Every value becomes text, since records may differ in their keys and in the types of their values."""
    decimal, text = request.decimal or ".", data.decode().rstrip()
    decoder = json.JSONDecoder(
        object_pairs_hook=_record, parse_int=str, parse_float=lambda number: number.replace(".", decimal)
    )
    records, starts, end = [], [], 0
    while end < len(text):
        starts.append(end + len(_SPACE.match(text, end)[0]))  # type: ignore[index]
        try:
            value, end = decoder.raw_decode(text, starts[-1])
        except (json.JSONDecodeError, RecursionError) as error:
            raise ValueError(f"this is not valid JSON: {error}") from None
        records.append(value)
    array = len(records) == 1 and isinstance(records[0], list)
    records = records[0] if array else records

    def place(row: int) -> str:
        return f"record {row + 1}" if array else f"line {data.decode().count(chr(10), 0, starts[row]) + 1}"

    for row, record in enumerate(records):
        if not isinstance(record, dict) or (
            record and all(isinstance(v, dict | list) for v in record.values())
        ):
            raise ValueError(
                f'{place(row)} is no record; save one object a row, as in {{"id": "a", "x": 1.5}}'
            )
    keys = list({key: None for record in records for key in record})
    columns = [
        pa.array(
            [None if (cell := record.get(key)) is None else str(cell) for record in records], pa.string()
        )
        for key in keys
    ]
    return Grid([key.strip() for key in keys], pa.table(columns, keys), place, request.decimal)
