"""Which unit a table's intensities are in, and their values in gCO2/kWh."""

from collections.abc import Sequence

import numpy as np

from lowtide.carbon.formats import Hints, headings
from lowtide.carbon.formats.headings import ValueHeading
from lowtide.carbon.formats.numbers import GRAMS, INTENSITY, parse_numbers
from lowtide.carbon.formats.publishers import Publisher
from lowtide.carbon.formats.rows import Rows
from lowtide.carbon.formats.table import Column, Table, quoted
from lowtide.carbon.grid import Floats
from lowtide.errors import LowtideError

# No grid stays below the first or, for most of its hours, above the second.
_PLAUSIBLE_GCO2_PER_KWH = 2, 1300
_ENOUGH_TO_JUDGE = 24
UNIT_HEADINGS = "unit", "units", "value unit", "value units", "intensity unit", "intensity units", "uom"


def unknown_unit(table: Table, heading: ValueHeading) -> LowtideError:
    return table.error(f"{quoted(table.cells[heading.place], 60)} is not in a known unit: {headings.UNITS}.")


def _cell_unit(text: str) -> float:
    if not text.strip():
        return np.nan
    if (grams := headings.grams_per_unit(text)) is None:
        raise ValueError(f"is not a known unit: {headings.UNITS}.")
    return grams


def _row_units(
    column: Column, stated: Floats, heading: ValueHeading, numbers: Floats, otherwise: float | None
) -> Floats:
    """Each row's unit, which its heading must not contradict. A blank one is the heading's or `otherwise`."""
    headed = heading.grams_per_unit
    units = np.nan_to_num(stated, nan=headed or otherwise or np.nan)
    if (blank := np.isnan(units) & ~np.isnan(numbers)).any():
        raise column.error(
            int(blank.argmax()),
            "is blank beside a value. Fill it in, or give `lowtide carbon import --unit`.",
        )
    if headed and (other := ~np.isclose(units, headed)).any():
        raise column.error(int(other.argmax()), "contradicts the unit in the heading. Correct one of them.")
    return np.asarray(units)


def intensities(
    table: Table, rows: Rows, chosen: Sequence[ValueHeading], publisher: Publisher, hints: Hints
) -> list[Floats]:
    """The unit is the heading's or a column's, else the title's, else the user's or the publisher's."""
    titled, columns = headings.grams_per_unit(table.title), [rows.columns[one.place] for one in chosen]
    said = titled or hints.grams_per_unit
    if (place := table.place_of(*UNIT_HEADINGS)) is not None:
        column = rows.columns[place]
        stated = np.array(column.parse(_cell_unit))[column.codes]
        if not chosen[0].grams_per_unit and np.isnan(stated).any():
            _check_given(table, titled, hints.grams_per_unit)
        in_grams = np.all(np.nan_to_num(stated, nan=chosen[0].grams_per_unit or said or 1) == 1)
        pairs = zip(chosen, parse_numbers(columns, GRAMS if in_grams else INTENSITY), strict=True)
        return [own * _row_units(column, stated, one, own, said) for one, own in pairs]
    units = [one.grams_per_unit or said or publisher.grams_per_unit or 1.0 for one in chosen]
    numbers = parse_numbers(columns, GRAMS if {*units} == {1} else INTENSITY)
    values = [own * unit for own, unit in zip(numbers, units, strict=True)]
    if not chosen[0].grams_per_unit:
        _check_given(table, titled or publisher.grams_per_unit, hints.grams_per_unit)
        if not said:
            if not publisher.grams_per_unit and _may_be_anything(table, chosen[0]):
                raise _no_unit(table, "nothing says that its values are intensities")
            _check_plausible(table, np.concatenate(values))
    return values


def _check_given(table: Table, implied: float | None, given: float | None) -> None:
    if implied and given and not np.isclose(implied, given):
        raise table.error(
            "--unit is not the unit of its title, or of the publisher whose columns it has. "
            "Import it without --unit, or put its unit in the heading."
        )


def _check_plausible(table: Table, values: Floats) -> None:
    known, (least, most) = values[values > 0], _PLAUSIBLE_GCO2_PER_KWH
    most *= 1 if len(known) >= _ENOUGH_TO_JUDGE else 2  # A few hours can be far dirtier than most.
    if len(known) and (known.max() < least or np.median(known) > most):
        raise _no_unit(table, f"its values would come to about {np.median(known):.3g} g/kWh")


def _may_be_anything(table: Table, heading: ValueHeading) -> bool:
    name, title = table.keywords[heading.place], table.title.lower()
    if "intensit" in name + title:
        return False
    return name in ("value", "actual", "forecast") or headings.is_other_quantity(title)


def _no_unit(table: Table, doubt: str) -> LowtideError:
    fix = "Put the unit in the heading, or give it to `lowtide carbon import --unit`."
    return table.error(f"it gives no unit, and {doubt}. {fix}")
