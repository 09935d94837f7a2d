"""Read GeoJSON: a feature collection, one feature, or a sequence of features."""

import json
import re
from collections.abc import Iterator
from typing import Any

from memory.imports.readers.document import Document, UnreadableFileError, enforce_limits
from memory.imports.readers.features import build_feature_document

# A GeoJSON text sequence puts the record separator before each feature.
_SEPARATORS = re.compile(r"[\s\x1e]*")


def read_geojson(text: str) -> Document:
    try:
        features = [feature for value in _iterate_json_values(text) for feature in _list_features(value)]
    except (ValueError, RecursionError) as error:
        raise UnreadableFileError(f"is not valid JSON: {error}") from None
    enforce_limits(len(features), 0, has_header=False)
    return build_feature_document(features, [f"feature {number}" for number in range(1, len(features) + 1)])


def _iterate_json_values(text: str) -> Iterator[Any]:
    decoder, index = json.JSONDecoder(), 0
    while (separators := _SEPARATORS.match(text, index)) and separators.end() < len(text):
        value, index = decoder.raw_decode(text, separators.end())
        yield value


def _list_features(value: Any) -> list[Any]:
    match value:
        case {"type": "Feature"}:
            return [value]
        case {"features": [{"attributes": _}, *_]}:
            raise UnreadableFileError("is Esri JSON, not GeoJSON. Export it as GeoJSON")
        case {"features": list(features)}:
            return features
        case [{"type": "Feature"}, *_]:
            return list(value)
        case {"type": "Topology"}:
            raise UnreadableFileError("is TopoJSON, not GeoJSON. Convert it to GeoJSON")
    raise UnreadableFileError("is JSON, but not a GeoJSON feature collection")
