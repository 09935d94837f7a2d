"""Convert OpenStreetMap XML, as editors and Overpass write it, to the form that osmium reads."""

from collections.abc import Iterator
from itertools import count
from xml.etree.ElementTree import Element, tostring

from memory.imports.readers.document import Document, UnreadableFileError
from memory.imports.readers.xml_features import parse_xml

NEW_ID_OFFSET = 10**15
"""An editor gives new objects negative ids, which osmium cannot locate. They are shifted above every real id."""

_ELEMENT_ORDER = {"node": 0, "way": 1, "relation": 2}


def normalize_xml(content: bytes, document: Document) -> bytes:
    """Return the extract in the order that area assembly needs, with positive ids and without deleted objects."""
    root = parse_xml(content.decode())
    if "error" in (remark := root.findtext("remark", "")):
        raise UnreadableFileError(f"is incomplete. Overpass says: {remark.strip()[:200].rstrip('.')}")
    elements = [element for element in root if element.tag in _ELEMENT_ORDER]
    live_elements = [e for e in elements if e.get("action") != "delete" and e.get("visible") != "false"]
    if deleted_count := len(elements) - len(live_elements):
        document.notes.append(f"Objects that are marked as deleted: {deleted_count:,}.")
    inline_elements = list(_extract_inline_geometry(live_elements))
    for element in (part for parent in (*inline_elements, *live_elements) for part in parent.iter()):
        for name in ("id", "ref"):
            if element.get(name, "").startswith("-"):
                element.set(name, str(NEW_ID_OFFSET - int(element.attrib[name])))
    elements_by_key = {(_ELEMENT_ORDER[e.tag], int(e.attrib["id"])): e for e in (*inline_elements, *live_elements)}
    root[:] = [elements_by_key[key] for key in sorted(elements_by_key)]
    return tostring(root)


def _extract_inline_geometry(elements: list[Element]) -> Iterator[Element]:
    """Yield nodes and ways for the positions that Overpass puts inside ways and relations, and remove those."""
    node_ids, new_ids = {e.get("id") for e in elements if e.tag == "node"}, map(str, count(2 * NEW_ID_OFFSET))
    for element in elements:
        center = element.find("center")
        element[:] = [child for child in element if child.tag in ("nd", "member", "tag")]
        ways = [element] if element.tag == "way" else []
        for member in element.iterfind("member[nd]"):
            ways.append(way := Element("way", id=member.attrib["ref"]))
            way[:], member[:] = list(member), []
            yield way
        is_located = any(nd.get("ref") in node_ids or nd.get("lat") for nd in element.iterfind("nd"))
        if center is not None and element.tag == "way" and not is_located:
            element.insert(0, Element("nd", center.attrib))
        for nd in (nd for way in ways for nd in way.iterfind("nd[@lat][@lon]")):
            if "ref" not in nd.attrib:
                nd.set("ref", next(new_ids))
            yield Element("node", id=nd.attrib["ref"], lat=nd.attrib["lat"], lon=nd.attrib["lon"])
