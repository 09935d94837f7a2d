"""The Django project: settings, routing, management commands and the process supervisor."""

import atexit
import gc

import django_stubs_ext

# Make generic annotations such as ModelAdmin[Tenant] valid at runtime.
django_stubs_ext.monkeypatch()

# A commit batch allocates thousands of short-lived, acyclic objects, so more frequent collection frees nothing.
gc.set_threshold(50_000)
# Skip the collection at interpreter exit, which takes up to a second.
atexit.register(gc.freeze)
