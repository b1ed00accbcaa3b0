"""Finds ids that a person may have meant to be one."""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc


def lookalikes(ids: Any) -> list[str]:
    """Ids that differ only in case, spacing, a last full stop, or the way a letter is encoded."""
    if (groups := pa.array(ids)).type not in (pa.string(), pa.large_string()):
        return []
    plain = pc.replace_substring_regex(pc.utf8_lower(pc.utf8_normalize(groups, "NFKD")), r"[\s\x00]+|\.$", "")
    seen = plain.value_counts()
    alike = pc.is_in(plain, seen.field("values").filter(pc.greater(seen.field("counts"), 1)))
    return sorted(groups.filter(alike).to_pylist(), key=str.casefold)
