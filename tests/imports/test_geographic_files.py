"""Reading GeoJSON, GPX, KML and OpenStreetMap files."""

import io
import json
from zipfile import ZipFile

import pytest
from shapely import Point
from shapely.geometry import shape

from memory.domain.errors import DomainError
from tests.support.imports import get_claims, import_file, plan_import

GPX = """<?xml version="1.0" encoding="UTF-8"?>
<gpx version="1.1" xmlns="http://www.topografix.com/GPX/1/1">
<wpt lat="60.1" lon="24.9"><ele>12</ele><name>A-1</name></wpt>
<wpt lat="north" lon="24.9"><name>A-2</name></wpt>
<trk><trkseg><trkpt lat="60.2" lon="24.8"/></trkseg></trk></gpx>"""
KML = """<?xml version="1.0" encoding="UTF-8"?>
<kml xmlns="http://www.opengis.net/kml/2.2"><Document><Folder>
<Placemark><name>A-1</name><ExtendedData><Data name="floors"><value>4</value></Data></ExtendedData>
<Point><coordinates>24.9,60.1,0</coordinates></Point></Placemark>
<Placemark><name>A-2</name><Polygon><outerBoundaryIs><LinearRing><coordinates>
25,60 25.2,60 25.2,60.2 25,60.2 25,60</coordinates></LinearRing></outerBoundaryIs></Polygon></Placemark>
</Folder></Document></kml>"""
EDITED_OSM_XML = """<osm version="0.6" generator="JOSM">
<node id="1" lat="60.0" lon="25.0"/><node id="2" lat="60.003" lon="25.0"/><node id="-3" lat="60.0" lon="25.003"/>
<node id="4" lat="61.0" lon="26.0"><tag k="building" v="hut"/><tag k="name" v="Sauna"/></node>
<way id="5"><nd ref="1"/><nd ref="2"/><nd ref="-3"/></way>
<way id="6"><nd ref="-3"/><nd ref="1"/></way>
<way id="-7"><nd ref="1"/><nd ref="2"/><nd ref="-3"/><nd ref="1"/>
<tag k="building" v="house"/><tag k="building:levels" v="1.5"/></way>
<way id="8" action="delete"><nd ref="1"/><nd ref="2"/><nd ref="-3"/><nd ref="1"/><tag k="building" v="yes"/></way>
<way id="9"><nd ref="1"/><nd ref="2"/><nd ref="99"/><nd ref="1"/><tag k="building" v="yes"/></way>
<way id="11"><nd ref="97"/><nd ref="98"/><nd ref="99"/><nd ref="97"/><tag k="building" v="yes"/></way>
<relation id="10"><member type="way" ref="5" role="outer"/><member type="way" ref="6" role="outer"/>
<tag k="type" v="multipolygon"/><tag k="building" v="hospital"/><tag k="name" v="Meilahti"/></relation></osm>"""


def build_feature(coordinates, geometry_type="Point", **properties):
    return {
        "type": "Feature",
        "geometry": {"type": geometry_type, "coordinates": coordinates},
        "properties": properties,
    }


def plan_features(tenant, *features):
    return plan_import(tenant, json.dumps({"type": "FeatureCollection", "features": features}), "sites.geojson")


def build_kmz():
    with ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("doc.kml", KML)
    return buffer.getvalue()


def test_gpx_waypoints_are_subjects(open_tenant):
    plan = plan_import(open_tenant, GPX, "walk.gpx")
    assert get_claims(plan) == {"A-1": {"ele": 12, "lat": 60.1, "lon": 24.9}}
    assert plan.omissions == ["Waypoint 2: its geometry is invalid."]
    assert plan.notes == ["Tracks and routes, which are not subjects: 1."]


@pytest.mark.parametrize(("name", "content"), [("a.kml", KML), ("a.kmz", build_kmz())], ids=["kml", "kmz"])
def test_kml_placemarks_are_subjects(rescue_tenant, name, content):
    assert get_claims(plan_import(rescue_tenant, content, name)) == {
        "A-1": {"floors": 4, "lat": 60.1, "lon": 24.9},
        "A-2": {"lat": 60.1, "lon": 25.1},
    }


def test_geojson_properties_may_repeat_the_id_and_the_place(rescue_tenant):
    feature = build_feature([24.9, 60.1], ID="A", latitude=60.1, longitude=24.9) | {"id": 0}
    plan = plan_features(rescue_tenant, feature, build_feature([None, None], ID="B"))
    assert get_claims(plan) == {"A": {"lat": 60.1, "lon": 24.9}}
    assert plan.omissions == ["Feature 2: its geometry is invalid."]


def test_geojson_text_is_cleaned_like_a_csv_cell(rescue_tenant):
    plan = plan_features(rescue_tenant, build_feature([24.9, 60.1], id="A\u00a01 ", address="Pier\u00a02\u00a0"))
    assert plan.source == plan_import(rescue_tenant, "id,address,lat,lon\nA 1,Pier 2,60.1,24.9\n").source


@pytest.mark.parametrize(
    "polygons",
    [
        [
            [[[179, 0], [180, 0], [180, 1], [179, 1], [179, 0]]],
            [[[-180, 0], [-179, 0], [-179, 1], [-180, 1], [-180, 0]]],
        ],
        [[[[0, 0], [3, 0], [3, 1], [1, 1], [1, 2], [3, 2], [3, 3], [0, 3], [0, 0]]]],
    ],
    ids=["antimeridian", "concave"],
)
def test_the_place_of_a_shape_is_on_the_shape(rescue_tenant, polygons):
    feature = build_feature(polygons, "MultiPolygon", id="A")
    place = get_claims(plan_features(rescue_tenant, feature))["A"]
    assert shape(feature["geometry"]).intersects(Point(place["lon"], place["lat"]))


def test_osm_buildings_may_be_nodes_ways_or_multipolygons(rescue_tenant):
    plan = plan_import(rescue_tenant, EDITED_OSM_XML, "a.osm", kind="subjects")
    place = {"lat": 60.001, "lon": 25.001}
    assert get_claims(plan) == {
        "node/4": {"lat": 61, "lon": 26, "use": "hut", "address": "Sauna"},
        "way/-7": place | {"use": "house"},
        "way/9": {"lat": 60, "lon": 25},
        "relation/10": place | {"use": "hospital", "address": "Meilahti"},
    }
    assert [omission.split(":")[0] for omission in plan.omissions] == ["way/11", "way/-7, floors"]
    assert "Objects that are marked as deleted: 1." in plan.notes


def test_an_osm_file_is_only_the_map_by_default(rescue_tenant):
    assert import_file(rescue_tenant, EDITED_OSM_XML, "a.osm")[1] == "Drew the map from 2 shapes."
    assert rescue_tenant.admin_client.list_items("/tasks") == []


def test_a_property_beats_a_features_row_number_and_a_point_beats_properties(rescue_tenant):
    feature = build_feature([24.9, 60.1], worksite_id="A", lat=61.5, lon=23.7) | {"id": "0"}
    assert get_claims(plan_features(rescue_tenant, feature)) == {"A": {"lat": 60.1, "lon": 24.9}}
    plan = plan_features(rescue_tenant, build_feature([24.9, 60.1]) | {"id": "0"})
    assert (list(get_claims(plan)), "would overwrite them" in plan.warnings[0]) == (["0"], True)


def test_overpass_may_put_positions_inside_ways_and_relations(open_tenant):
    ring = "".join(f'<nd lat="{lat}" lon="{lon}"/>' for lat, lon in [(60, 25), (60, 25.003), (60.003, 25), (60, 25)])
    content = f"""<osm version="0.6"><way id="1"><center lat="61.1" lon="24.9"/><nd ref="1"/><nd ref="2"/>
    <tag k="destroyed:building" v="yes"/></way><relation id="7"><bounds/>
    <member type="way" ref="8" role="outer">{ring}
    </member><tag k="type" v="multipolygon"/>
    <tag k="building" v="yes"/><tag k="soft_storey" v="no"/></relation></osm>"""
    assert get_claims(plan_import(open_tenant, content, "a.osm", kind="subjects")) == {
        "way/1": {"lat": 61.1, "lon": 24.9, "destroyed:building": "yes"},
        "relation/7": {"lat": 60.001, "lon": 25.001, "soft_storey": "no"},
    }
    with pytest.raises(DomainError, match="is incomplete"):
        plan_import(open_tenant, content.replace("</osm>", "<remark>runtime error: timed out</remark></osm>"), "a.osm")
