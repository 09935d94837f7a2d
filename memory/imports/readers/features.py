"""Convert GeoJSON features to rows: an id, the properties and a place."""

import json
import math
from collections.abc import Sequence
from typing import Any

from memory.imports.header_names import COORDINATE_TARGETS, normalize_header
from memory.imports.readers.document import Document, Feature, NumberCell, Row, enforce_limits
from memory.imports.readers.geometry import find_representative_point


def build_feature_document(features: Sequence[Any], locations: Sequence[str]) -> Document:
    """Return a row for each valid one of `features`. `locations` has the name of each for messages."""
    document, records = Document({}), []
    ids = [str(feature.get("id")) for feature in features if isinstance(feature, dict)]
    has_row_numbers = any(ids == list(map(str, range(start, start + len(ids)))) for start in (0, 1))
    for number, (feature, location) in enumerate(zip(features, locations, strict=True), 1):
        try:
            records.append((number, location, _build_record(feature, document.shapes, has_row_numbers=has_row_numbers)))
        except ValueError as error:
            document.omissions.append(f"{location[:1].upper()}{location[1:]}: {error}.")
    columns = list(dict.fromkeys(name for *_, record in records for name in record))
    enforce_limits(0, len(columns) * len(records))
    document.columns = columns
    document.sheets[""] = [
        Row(number, location, [record.get(name, "") for name in columns]) for number, location, record in records
    ]
    return document


def _build_record(feature: Any, shapes: list[Feature], *, has_row_numbers: bool) -> dict[str, str]:
    """Return the non-empty cells of `feature` by column, and add it to `shapes` if it has a line or an area."""
    if not (isinstance(feature, dict) and isinstance(properties := feature.get("properties") or {}, dict)):
        raise ValueError("it is not a GeoJSON feature")
    cells = {name: cell for name, value in properties.items() if (cell := _convert_value(value))}
    id_name = next((name for name in cells if normalize_header(name) == "id"), None)
    coordinate_names = {target: name for name in cells if (target := COORDINATE_TARGETS.get(normalize_header(name)))}
    try:
        point = find_representative_point(feature["geometry"]) if feature.get("geometry") else None
    except ValueError:
        if len(coordinate_names) < 2:
            raise
        point = None
    is_point = point is not None and feature["geometry"]["type"] == "Point"
    has_own_place = not is_point and {"lat", "lon"} <= cells.keys()
    if point and not is_point:
        shapes.append(feature)

    # Libraries number the features of each file. As `fid`, such a number is the id only if no property is.
    own_id = {"fid" if has_row_numbers else "id": _convert_value(feature.get("id"))}
    record = {"id": cells.pop(id_name)} if id_name else own_id
    if point and not has_own_place:
        place = {"lat": NumberCell.from_number(point[0]), "lon": NumberCell.from_number(point[1])}
        record |= {f"{name} (property)" if name in coordinate_names.values() else name: cells[name] for name in cells}
        record |= place
    else:
        targets_by_name = {name: target for target, name in coordinate_names.items() if not has_own_place}
        record |= {targets_by_name.get(name, name): cell for name, cell in cells.items()}
    return {name: cell for name, cell in record.items() if cell}


def _convert_value(value: object) -> str:
    match value:
        case None:
            return ""
        case str():
            return value
        case float() if not math.isfinite(value):
            return ""
        case int() | float() if not isinstance(value, bool):
            return NumberCell.from_number(value)
        case list() if not any(isinstance(item, list | dict) for item in value):
            return "; ".join(map(_convert_value, value))
    return json.dumps(value, ensure_ascii=False)
