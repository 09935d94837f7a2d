"""Identify a file's format from its content, and call its reader."""

import io
import mimetypes
import re
from collections.abc import Collection
from itertools import islice
from pathlib import PurePath
from zipfile import BadZipFile, ZipFile

lazy import chardet

from memory.imports.readers.document import Document, UnreadableFileError
lazy from memory.imports.readers import delimited, geojson, isolation, xml_features

MAX_BYTES = 50 * 1024 * 1024

_SUPPORTED_FORMATS = "Cordon reads CSV, xlsx, xls, ods, GeoJSON, GPX, KML and OpenStreetMap files"
# Some programs give tab-separated text the extension of a workbook.
_TABLE_EXTENSIONS = {".csv", ".tsv", ".txt", ".text", ".xls", ".xlsx"}
# What spreadsheets and databases write. Rarer encodings only add false matches in short files.
_CANDIDATE_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *(f"cp{number}" for number in (850, 874, 932, 949, *range(1250, 1259))),
    *("gb18030", "big5hkscs", "euc-jp", "koi8-r", "iso8859-2", "mac-roman"),
)
_FORMAT_NAMES = {
    ".shp": "a shapefile",
    ".dbf": "a dBase table",
    ".gpkg": "a GeoPackage",
    ".numbers": "a Numbers document",
    ".docx": "a Word document",
    ".doc": "a Word document",
    ".pdf": "a PDF document",
    ".parquet": "a Parquet file",
    "html": "a web page (HTML)",
    "workbook": "an XML Spreadsheet 2003 file",
}
_XML_ROOT = re.compile(r"\s*(?:<\?.*?\?>\s*|<!--.*?-->\s*|<!\w[^>]*>\s*)*+<(?:\w+:)?([\w.-]+)[\s/>]", re.DOTALL)
_WORD = re.compile(r'[^\s,;|"<>]{1,30}')
_JSON_START = re.compile(r'\s*[\[\s]*\{\s*["}]')


def read_document(file_name: str, content: bytes, known_headers: Collection[str], encoding: str | None) -> Document:
    """Read `content`. The normalized `known_headers` help to find the delimiter of a text file."""
    extension = PurePath(file_name).suffix.lower()
    if content.startswith(b"PK\x03\x04"):
        return isolation.read_in_subprocess(_identify_archive(content, extension), content)
    if content.startswith(b"\xd0\xcf\x11\xe0") and extension != ".doc":
        return isolation.read_in_subprocess("workbook", content)
    if b"OSMHeader" in content[:32]:
        return isolation.read_in_subprocess("pbf", content)

    text, encoding = _decode_text(content, extension, encoding)
    if root_match := _XML_ROOT.match(text):
        match root_name := root_match[1].lower():
            case "osm":
                return isolation.read_in_subprocess("osm", text.encode())
            case "gpx" | "kml":
                document = xml_features.read_xml(text)
            case _:
                raise _build_format_error(_FORMAT_NAMES.get(root_name, f"XML with the root element <{root_match[1]}>"))
    elif extension in (".json", ".geojson") or _JSON_START.match(text):
        document = geojson.read_geojson(text)
    elif extension not in _TABLE_EXTENSIONS and extension in mimetypes.MimeTypes().types_map[True]:
        raise _build_format_error(_FORMAT_NAMES.get(extension, f"a {extension} file"))
    else:
        document = delimited.read_delimited(text, known_headers)
    if not encoding.lower().startswith(("utf-8", "utf8", "ascii")):
        document.notes.insert(0, f"Read as {encoding}.")
        if not encoding.lower().startswith("utf"):
            document.encoding_samples = _list_non_ascii_words(text)
    return document


def _decode_text(content: bytes, extension: str, encoding: str | None) -> tuple[str, str]:
    """Return the text and the name of its encoding."""
    if not content.strip():
        raise UnreadableFileError("is empty")
    if encoding is None:
        detection = chardet.detect(content, max_bytes=len(content), include_encodings=_CANDIDATE_ENCODINGS)
        if (encoding := detection["encoding"]) is None:
            raise _build_format_error(_FORMAT_NAMES.get(extension, f"not text ({detection['mime_type']})"))
    try:
        text = content.decode(encoding).removeprefix("\ufeff")
    except LookupError:
        raise UnreadableFileError(f"cannot be read: “{encoding}” is not an encoding, such as cp1251") from None
    except UnicodeError as error:
        raise UnreadableFileError(f"is not {encoding} text: {error}") from None
    if "\0" in text:
        raise UnreadableFileError(f"is not {encoding} text, since it has NUL characters")
    return text, encoding


def _list_non_ascii_words(text: str) -> list[str]:
    words = (match[0] for match in _WORD.finditer(text) if not match[0].isascii())
    return list(dict.fromkeys(islice(words, 20)))[:3]


def _identify_archive(content: bytes, extension: str) -> str:
    """Return the name of the reader for the ZIP archive `content`."""
    try:
        names = [name.lower() for name in ZipFile(io.BytesIO(content)).namelist()]
    except BadZipFile:
        raise UnreadableFileError("is a damaged or incomplete ZIP archive or workbook") from None
    if "xl/workbook.xml" in names:
        return "xlsx"
    if "xl/workbook.bin" in names or "content.xml" in names:
        return "workbook"
    if any(name.endswith(".kml") for name in names):
        return "kmz"
    is_shapefile = any(name.endswith(".shp") for name in names)
    raise _build_format_error("a zipped shapefile" if is_shapefile else _FORMAT_NAMES.get(extension, "a ZIP archive"))


def _build_format_error(format_name: str) -> UnreadableFileError:
    return UnreadableFileError(f"is {format_name}. {_SUPPORTED_FORMATS}")
