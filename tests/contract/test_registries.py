"""Each record and change class must be registered wherever the code needs it."""

import inspect
import re
from annotationlib import get_annotations

from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from memory.domain.change_registry import list_change_types
from memory.domain.records import Head, Record, SingletonRecord
from memory.services import event_descriptions
from memory.services.routes import ROUTES
from memory.storage.tables import TABLES
from tests.contract.test_snapshots import list_subclasses

# Bookkeeping that accompanies another change, whose description covers it.
UNDESCRIBED_CHANGES = {
    *("ReceiptStored", "EvidenceAdded", "AlertRenewed", "FactAttached", "InboundAlertChanged"),
    *("InboundSlotChanged", "ContactRecorded", "WorkStatusChanged", "FactsMoved", "ReviewRecorded", "ReversalIndexed"),
}


def test_every_record_has_a_table():
    list_change_types()  # This imports every feature's records.
    missing_types = set(list_subclasses(Record)) - {Head, SingletonRecord} - TABLES.keys()
    assert missing_types == set(), "Add a Table to memory/storage/tables.py"


def test_every_change_has_a_description_in_the_audit_log():
    used_names = set(re.findall(r"\w+", inspect.getsource(event_descriptions)))
    missing_names = {change.__name__ for change in list_change_types()} - used_names
    assert missing_names == UNDESCRIBED_CHANGES, "Describe the change in memory/services/event_descriptions.py"


def test_no_two_schemas_of_the_api_have_the_same_name():
    """The OpenAPI document would describe only one of them."""
    annotations = {annotation for route in ROUTES for annotation in get_annotations(route.use_case).values()}
    models = [item for item in annotations if isinstance(item, type) and issubclass(item, BaseModel)]
    _, document = models_json_schema([(model, "validation") for model in models])
    # Pydantic prefixes an ambiguous name with its module.
    assert [name for name in document["$defs"] if name.startswith(("memory__", "approvals__", "exercises__"))] == []
