"""Run one management command per line of stdin (a JSON argument list), to avoid two seconds of startup for each."""

import json
import sys
import traceback
from io import StringIO

import django
from django.core.management import call_command

django.setup()
for line in sys.stdin:
    try:
        call_command(*json.loads(line), stdout=(output := StringIO()))
        print(json.dumps([True, output.getvalue()]), flush=True)
    except Exception:
        print(json.dumps([False, traceback.format_exc()]), flush=True)
