from django.urls import path
from django.views.decorators.http import require_POST

from memory.imports import map_views, views

urlpatterns = [
    path("import/", views.list_uploads, name="imports"),
    path("import/upload/", require_POST(views.upload_file), name="upload"),
    path("import/<int:upload_id>/", views.show_upload, name="import"),
    path("import/<int:upload_id>/preview/", require_POST(views.preview_import), name="import-preview"),
    path("import/<int:upload_id>/left-out.txt", views.download_omissions, name="import-omissions"),
    path("map/", map_views.show_map, name="map"),
    path("map/places.json", map_views.list_map_markers, name="map-places"),
    path("map/streets.json", map_views.get_basemap_geojson, name="map-streets"),
]
