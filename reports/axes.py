"""The range over which an operator was tested."""

from collections.abc import Sequence

from opconform.harness.patterns.rule import listing, span, value_text
from opconform.harness.patterns.table import in_order, trait_columns
from opconform.harness.patterns.traits import AXIS, label
from opconform.harness.records import Record

_MOST_LISTED = 6


def tested_ranges(records: Sequence[Record]) -> list[str]:
    """For each axis of the generator, such as `stride h 1 to 8`."""
    ranges = []
    for trait, column in trait_columns([record.nodes[0] for record in records]).items():
        if trait.startswith(AXIS):
            values, ordered = in_order(set(column))
            numbers = [value for value in values if value is not None]
            spanned = ordered and len(numbers) > 3
            text = span(numbers) if spanned else listing(map(value_text, values), "or", _MOST_LISTED)
            ranges.append(f"{label(trait)} {text}")
    return ranges
