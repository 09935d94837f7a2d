"""Load a district's buildings and streets as GeoJSON features.

To regenerate the built-in district:

python -m exercises.earthquake.district EXTRACT.osm.pbf > helsinki.geojson
"""

import json
import sys
from importlib.resources import files
from pathlib import Path

from memory.domain.errors import InvalidInputError
from memory.imports.readers.document import Feature, UnreadableFileError
lazy from memory.imports.readers import osm

# The first tag of each is required.
_USED_TAGS = {
    "Polygon": ("building", "building:levels", "addr:street", "addr:housenumber"),
    "LineString": ("highway", "name"),
}


def load_features(extract_path: Path | None) -> list[Feature]:
    if extract_path:
        return _read_extract(extract_path)
    built_in: list[Feature] = json.loads((files(__package__) / "helsinki.geojson").read_bytes())["features"]
    return built_in


def _read_extract(path: Path) -> list[Feature]:
    """Return the streets, and the buildings that have a single outline."""
    try:
        shapes = osm.read_extract(path.read_bytes(), is_pbf=path.suffix == ".pbf").shapes
    except (UnreadableFileError, OSError, UnicodeError) as error:
        raise InvalidInputError({path.name: f"cannot be read as an OpenStreetMap extract ({error})"}) from None
    return [
        shape | {"properties": {key: value for key, value in tags.items() if key in _USED_TAGS[geometry_type]}}
        for shape in shapes
        if (geometry_type := shape["geometry"]["type"]) in _USED_TAGS
        and _USED_TAGS[geometry_type][0] in (tags := shape["properties"])
    ]


if __name__ == "__main__":
    features = _read_extract(Path(sys.argv[1]))
    district = {"type": "FeatureCollection", "attribution": osm.ATTRIBUTION, "features": features}
    json.dump(district, sys.stdout, ensure_ascii=False, separators=(",", ":"))
