"""Read the buildings and named streets of an OpenStreetMap extract."""

import json
from collections import Counter
from typing import Any

import osmium

from memory.imports.readers.document import Document, Feature, NumberCell, Row, UnreadableFileError
from memory.imports.readers.geometry import find_representative_point
from memory.imports.readers.osm_xml import NEW_ID_OFFSET, normalize_xml

ATTRIBUTION = (
    "© OpenStreetMap contributors, under the Open Database License (ODbL): https://www.openstreetmap.org/copyright"
)
COLUMNS = ["id", "lat", "lon", "name", "use", "floors", "address"]
COORDINATE_DECIMALS = 5

MAX_TAG_COLUMNS = 30

_BUILDING_KEYS = ("building", "destroyed:building", "damaged:building")
_TAGS_WITH_COLUMNS = {"building", "building:levels", "addr:street", "addr:housenumber", *COLUMNS}


def read_extract(content: bytes, *, is_pbf: bool) -> Document:
    document = Document({"": []}, is_osm=True)
    source = osmium.io.FileBuffer(content if is_pbf else normalize_xml(content, document), "pbf" if is_pbf else "osm")
    processor = osmium.FileProcessor(source).with_areas(osmium.filter.KeyFilter(*_BUILDING_KEYS))
    factory, unassembled_ids, buildings = osmium.geom.GeoJSONFactory(), dict[str, None](), dict[str, Feature]()
    try:
        for item in processor.with_filter(osmium.filter.KeyFilter(*_BUILDING_KEYS, "highway")):
            is_building = any(item.tags.get(key, "no") != "no" for key in _BUILDING_KEYS)
            if isinstance(item, osmium.osm.Area):
                if is_building and item.num_rings()[0]:
                    item_id = _format_id("way" if item.from_way() else "relation", item.orig_id())
                    buildings[item_id] = _build_feature(item_id, item, json.loads(factory.create_multipolygon(item)))
            elif is_building:
                unassembled_ids[item_id := _format_id(type(item).__name__.lower(), item.id)] = None
                if item_id not in buildings and (geometry := _build_own_geometry(item)):
                    buildings[item_id] = _build_feature(item_id, item, geometry)
            elif isinstance(item, osmium.osm.Way) and "name" in item.tags and "highway" in item.tags:
                points = _list_points(item)
                if len(points) > 1:
                    geometry = {"type": "LineString", "coordinates": points}
                    document.shapes.append(
                        _build_feature(_format_id("way", item.id), item, geometry, ("highway", "name"))
                    )
    except (RuntimeError, ValueError, osmium.InvalidLocationError) as error:
        raise UnreadableFileError(f"cannot be read as an OpenStreetMap extract: {error}") from None
    tag_counts = Counter(key for feature in buildings.values() for key in feature["properties"])
    other_tags = [key for key, _ in tag_counts.most_common() if key not in _TAGS_WITH_COLUMNS]
    document.columns = [*COLUMNS, *other_tags[:MAX_TAG_COLUMNS]]
    if rare_tags := other_tags[MAX_TAG_COLUMNS:]:
        document.notes.append(f"Rarer tags of buildings that are not read, such as {rare_tags[0]}: {len(rare_tags):,}.")
    for number, item_id in enumerate(unassembled_ids, 1):
        if (building := buildings.get(item_id)) is None:
            document.omissions.append(f"{item_id}: its outline is incomplete in this file, or is not a valid area.")
            continue
        document.sheets[""].append(Row(number, item_id, _build_cells(building, other_tags[:MAX_TAG_COLUMNS])))
        if "Polygon" in building["geometry"]["type"]:
            document.shapes.append(building)
    if partial_ids := [name for name, building in buildings.items() if building["geometry"]["type"] == "MultiPoint"]:
        document.notes.append(
            f"Buildings with a place but an incomplete outline, such as {partial_ids[0]}: {len(partial_ids):,}."
        )
    return document


def _build_own_geometry(item: Any) -> dict[str, Any] | None:
    """Return the geometry of a node or way, for when area assembly rejects it. An incomplete way gives only points."""
    if isinstance(item, osmium.osm.Node):
        return {"type": "Point", "coordinates": [item.lon, item.lat]} if item.location.valid() else None
    if not isinstance(item, osmium.osm.Way) or not (points := _list_points(item)):
        return None
    if len(points) == len(item.nodes) > 3 and item.is_closed():
        return {"type": "Polygon", "coordinates": [points]}
    return {"type": "MultiPoint", "coordinates": points}


def _list_points(way: osmium.osm.Way) -> list[list[float]]:
    return [[node.lon, node.lat] for node in way.nodes if node.location.valid()]


def _format_id(object_type: str, number: int) -> str:
    return f"{object_type}/{NEW_ID_OFFSET - number if number > NEW_ID_OFFSET else number}"


def _build_feature(item_id: str, item: Any, geometry: dict[str, Any], tags: tuple[str, ...] = ()) -> Feature:
    if geometry["type"] == "MultiPolygon" and len(geometry["coordinates"]) == 1:
        geometry = {"type": "Polygon", "coordinates": geometry["coordinates"][0]}
    return {
        "type": "Feature",
        "id": item_id,
        "geometry": {"type": geometry["type"], "coordinates": _round_coordinates(geometry["coordinates"])},
        "properties": {key: item.tags[key] for key in tags} if tags else dict(item.tags),
    }


def _round_coordinates(coordinates: list[Any]) -> list[Any]:
    return [_round_coordinates(c) if isinstance(c, list) else round(c, COORDINATE_DECIMALS) for c in coordinates]


def _build_cells(building: Feature, other_tags: list[str]) -> list[str]:
    tags, point = building["properties"], find_representative_point(building["geometry"])
    address = f"{tags.get('addr:street', '')} {tags.get('addr:housenumber', '')}".strip()
    return [
        building["id"],
        *(map(NumberCell.from_number, point) if point else ("", "")),
        tags.get("name", ""),
        "" if tags.get("building", "no") in ("yes", "no") else tags["building"],
        tags.get("building:levels", ""),
        # Few policies have a predicate for the name, and it helps a team to find the building.
        ", ".join(filter(None, (tags.get("name"), address))),
        *(tags.get(key, "") for key in other_tags),
    ]
