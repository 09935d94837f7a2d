"""Detect template variables that name a missing attribute. Django renders those as empty text, without an error."""

from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

from django.template.base import Variable, VariableDoesNotExist

from tests.support.instance import ROOT


@contextmanager
def record_failed_lookups():
    """Yield a list of the project's failed lookups. A missing key of a dict, or of None, is optional data."""
    failures = []
    resolve_lookup = Variable._resolve_lookup

    def resolve_and_record(variable, context):
        try:
            return resolve_lookup(variable, context)
        except VariableDoesNotExist as error:
            attribute, owner = error.params
            template = context.render_context.template
            is_project_object = (ROOT / type(owner).__module__.partition(".")[0]).is_dir()
            if is_project_object and not Path(template.origin.name).is_relative_to(ROOT / ".venv"):
                failures.append(f"{template.name}: {type(owner).__name__} has no {attribute} (in {variable.var})")
            raise

    with patch.object(Variable, "_resolve_lookup", resolve_and_record):
        yield failures
