"""Django models for uploaded files and basemaps. Neither is stored in the event log."""

import gzip
import json

import msgspec
from django.db import models

from memory.accounts.models import Membership, Tenant
from memory.imports.options import ImportOptions
from memory.imports.previews import Preview
from memory.imports.readers.document import Feature


class Upload(models.Model):
    """An uploaded file. `content` is deleted after the import, or after a day if the import has not finished.

    `revision` counts the changes of `options`. `preview` is current only if `previewed_at` is set. `omissions` is the
    result of `compress_lines`.
    """

    member = models.ForeignKey(Membership, models.CASCADE, related_name="uploads")
    name = models.CharField(max_length=200)
    content = models.BinaryField()
    options = models.JSONField(default=dict)
    revision = models.PositiveIntegerField(default=0)
    preview = models.JSONField(null=True)
    previewed_at = models.DateTimeField(null=True)
    omissions = models.BinaryField(default=b"")
    state = models.CharField(max_length=10, default="preview")
    done = models.PositiveIntegerField(default=0)
    total = models.PositiveIntegerField(default=0)
    outcome = models.TextField(blank=True)
    source = models.CharField(max_length=200, blank=True)
    created = models.DateTimeField(auto_now_add=True)

    class Meta:
        ordering = ("-created",)

    def __str__(self) -> str:
        return self.name

    def parse_options(self) -> ImportOptions:
        return ImportOptions.parse(self.options, strict=False)

    def parse_preview(self) -> Preview | None:
        return msgspec.convert(self.preview, Preview) if self.previewed_at else None

    def decompress_omissions(self) -> bytes:
        return gzip.decompress(self.omissions)


def compress_lines(lines: list[str]) -> bytes:
    return gzip.compress("\n".join(lines).encode(), compresslevel=1) if lines else b""


class Basemap(models.Model):
    """Streets and buildings, as gzipped GeoJSON."""

    tenant = models.OneToOneField(Tenant, models.CASCADE, related_name="basemap")
    geojson = models.BinaryField()
    osm = models.BooleanField()
    drawn = models.DateTimeField(auto_now=True)

    def __str__(self) -> str:
        return f"The map of {self.tenant}"

    @classmethod
    def save_features(cls, tenant: Tenant, features: list[Feature], *, osm: bool) -> None:
        """Create or replace the basemap of `tenant`, keeping only each feature's geometry and name."""
        shapes = [
            {
                "type": "Feature",
                "geometry": feature["geometry"],
                "properties": {"name": (feature.get("properties") or {}).get("name")},
            }
            for feature in features
        ]
        compressed = gzip.compress(json.dumps(shapes, separators=(",", ":")).encode())
        cls.objects.update_or_create(tenant=tenant, defaults={"geojson": compressed, "osm": osm})
