"""Read GPX waypoints and KML placemarks as features. A feature's name is its id."""

import io
import re
from typing import Any
from xml.etree.ElementTree import Element, ParseError, fromstring
from zipfile import ZipFile

from memory.imports.readers.document import Document, Feature, UnreadableFileError, enforce_limits
from memory.imports.readers.features import build_feature_document

_KML_FIELDS = ("description", "address", "phoneNumber")


def read_kmz(content: bytes) -> Document:
    archive = ZipFile(io.BytesIO(content))
    main_name, *other_names = (name for name in archive.namelist() if name.lower().endswith(".kml"))
    document = read_xml(archive.read(main_name))
    document.omissions += (f"{name}: only the first KML file of an archive is read." for name in other_names)
    return document


def parse_xml(source: str | bytes) -> Element:
    try:
        return fromstring(source.lstrip())
    except ParseError as error:
        raise UnreadableFileError(f"is not valid XML: {error}") from None


def read_xml(source: str | bytes) -> Document:
    root = parse_xml(source)
    is_gpx = _get_local_name(root) == "gpx"
    unit, elements = ("waypoint", root.findall("{*}wpt")) if is_gpx else ("placemark", root.findall(".//{*}Placemark"))
    enforce_limits(len(elements), 0, has_header=False)
    track_count = len(root.findall("{*}trk") + root.findall("{*}rte"))
    if not elements:
        raise UnreadableFileError(f"has no {unit}s{', only tracks or routes' * bool(track_count)}")
    features = list(map(_convert_waypoint if is_gpx else _convert_placemark, elements))
    if not is_gpx:
        _add_folder_names(root, dict(zip(elements, features, strict=True)))
    document = build_feature_document(features, [f"{unit} {number}" for number in range(1, len(elements) + 1)])
    if track_count:
        document.notes.append(f"Tracks and routes, which are not subjects: {track_count:,}.")
    for tag in ("NetworkLink", "GroundOverlay", "PhotoOverlay"):
        if count := len(root.findall(f".//{{*}}{tag}")):
            document.notes.append(f"{tag} elements, which are not read: {count:,}.")
    return document


def _add_folder_names(root: Element, features: dict[Element, Feature]) -> None:
    for folder in root.iterfind(".//{*}Folder"):
        for placemark in folder.iterfind("{*}Placemark"):
            features[placemark]["properties"].setdefault("folder", folder.findtext("{*}name"))


def _convert_waypoint(waypoint: Element) -> Feature:
    properties = {
        _get_local_name(child): child.text for child in waypoint.iter() if child is not waypoint and not len(child)
    }
    coordinates = [_parse_degrees(waypoint.get(name, "")) for name in ("lon", "lat")]
    return {
        "id": properties.pop("name", None),
        "properties": properties,
        "geometry": {"type": "Point", "coordinates": coordinates},
    }


def _convert_placemark(placemark: Element) -> Feature:
    name = placemark.findtext("{*}name")
    properties = {field: placemark.findtext(f"{{*}}{field}") for field in _KML_FIELDS}
    properties["time"] = placemark.findtext("{*}TimeStamp/{*}when")
    properties |= {data.get("name", ""): data.findtext("{*}value") for data in placemark.iterfind(".//{*}Data")}
    properties |= {data.get("name", ""): data.text for data in placemark.iterfind(".//{*}SimpleData")}
    if any(field.lower() == "id" and value for field, value in properties.items()):
        properties.setdefault("name", name)
    geometries: list[dict[str, Any]] = [
        *(
            {"type": "Point", "coordinates": point}
            for e in placemark.iterfind(".//{*}Point")
            for point in _list_points(e)
        ),
        *({"type": "LineString", "coordinates": _list_points(e)} for e in placemark.iterfind(".//{*}LineString")),
        *(
            {"type": "Polygon", "coordinates": list(map(_list_points, polygon.iterfind(".//{*}LinearRing")))}
            for polygon in placemark.iterfind(".//{*}Polygon")
        ),
    ]
    geometry = (
        {"type": "GeometryCollection", "geometries": geometries} if geometries[1:] else next(iter(geometries), None)
    )
    return {"id": name, "properties": properties, "geometry": geometry}


def _list_points(element: Element) -> list[list[float | None]]:
    """Parse the `coordinates` child of `element`: longitude,latitude[,altitude] tuples with spaces between them."""
    text = re.sub(r"\s*,\s*", ",", element.findtext("{*}coordinates", ""))
    return [list(map(_parse_degrees, point.split(",")[:2])) for point in text.split()]


def _parse_degrees(text: str) -> float | None:
    try:
        return float(text)
    except ValueError:
        return None


def _get_local_name(element: Element) -> str:
    return element.tag.rpartition("}")[2]
