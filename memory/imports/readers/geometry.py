"""Choose the point that stands for a shape."""

from typing import Any

import numpy as np
import shapely
from shapely.errors import ShapelyError
from shapely.geometry import shape

COORDINATE_DECIMALS = 7


def find_representative_point(geometry: Any) -> tuple[float, float] | None:
    """Return the latitude and longitude of a point on the GeoJSON `geometry`, or None if that is empty.

    The point is the mean of the vertices if that lies on the shape. Raise ValueError with the reason if `geometry` is
    invalid.
    """
    try:
        figure = shape(geometry)
    except ShapelyError, ValueError, TypeError, LookupError, AttributeError:
        raise ValueError("its geometry is invalid") from None
    # Shapely also reads a point with null coordinates as empty.
    if figure.is_empty and not geometry.get("coordinates"):
        return None
    coordinates = shapely.get_coordinates(figure)
    if figure.is_empty or not np.isfinite(coordinates).all():
        raise ValueError("its geometry is invalid")
    if (np.abs(coordinates) > (180, 90)).any():
        raise ValueError("its coordinates are not longitude and latitude in degrees (WGS 84)")
    if len(coordinates) == 1:
        longitude, latitude = coordinates[0].tolist()
        return round(latitude, COORDINATE_DECIMALS), round(longitude, COORDINATE_DECIMALS)
    if np.ptp(coordinates[:, 0]) > 180:
        # The shape crosses the antimeridian, so give its western part longitudes above 180.
        figure = shapely.transform(figure, lambda points: points + (points[:, :1] < 0) * (360, 0))
    point = shapely.extract_unique_points(figure).centroid
    if not (figure := figure if figure.is_valid else shapely.make_valid(figure)).intersects(point):
        point = figure.representative_point()
    return round(point.y, COORDINATE_DECIMALS), round(point.x - 360 * (point.x > 180), COORDINATE_DECIMALS)
