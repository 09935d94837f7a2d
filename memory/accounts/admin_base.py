"""Base classes and helpers for Cordon's Django admin pages."""

import json
from typing import Any

from django.contrib import admin
from django.contrib.admin.utils import unquote
from django.db import transaction
from django.db.models import Model, QuerySet
from django.forms import ModelForm
from django.http import HttpRequest, HttpResponse
from django.template.response import TemplateResponse

# Sign-in changes these fields, and no admin form writes them.
_UNCOMPARED_FIELDS = ("password", "last_login")


def render_secrets_once(request: HttpRequest, title: str, instructions: str, secrets: dict[str, str]) -> HttpResponse:
    """Render `secrets` directly in the response. A Django message would store them in a cookie or session."""
    context = {
        **admin.site.each_context(request),
        "title": title,
        "instructions": instructions,
        "secrets": secrets.items(),
    }
    return TemplateResponse(request, "admin/show_once.html", context)


class OptimisticLockAdmin[M: Model](admin.ModelAdmin[M]):
    """Rejects a submitted form with 409 if the object has changed since the form was loaded."""

    change_form_template = "admin/guarded_change_form.html"

    def get_state(self, obj: M) -> dict[str, str]:
        """Return, by label, everything that saving the form could overwrite."""
        fields = (field for field in obj._meta.fields if field.editable and field.name not in _UNCOMPARED_FIELDS)
        return {str(field.verbose_name): str(getattr(obj, field.name)) for field in fields}

    def get_stale_context(self, request: HttpRequest, obj: M) -> dict[str, str]:
        """Return extra template context for the 409 page."""
        return {}

    @transaction.atomic
    def change_view(
        self, request: HttpRequest, object_id: str, form_url: str = "", extra_context: dict[str, Any] | None = None
    ) -> HttpResponse:
        obj = self.get_object(request, unquote(object_id))
        state = self.get_state(obj) if obj and self.has_change_permission(request, obj) else {}
        loaded_state = json.loads(request.POST["loaded_state"]) if state and "loaded_state" in request.POST else state
        if loaded_state == state:
            return super().change_view(request, object_id, form_url, {"loaded_state": json.dumps(state)})
        changes = [(label, loaded_state.get(label), state.get(label)) for label in loaded_state | state]
        context = {
            **self.admin_site.each_context(request),
            "title": f"Not saved: {obj} has changed since you opened it",
            "changes": [(label, before, after) for label, before, after in changes if before != after],
            **(self.get_stale_context(request, obj) if obj else {}),
        }
        return TemplateResponse(request, "admin/stale_form.html", context, status=409)

    def delete_queryset(self, request: HttpRequest, queryset: QuerySet[M]) -> None:
        with transaction.atomic():
            for obj in queryset:
                self.delete_model(request, obj)


class AddFormAdmin[M: Model](OptimisticLockAdmin[M]):
    """Uses `add_form` to create an object, and makes `immutable_fields` read-only afterwards."""

    add_form: type[ModelForm[M]]
    immutable_fields: tuple[str, ...]

    def get_form(self, request: HttpRequest, obj: M | None = None, change: bool = False, **kwargs: Any) -> Any:
        return super().get_form(request, obj, change, **(kwargs if obj else kwargs | {"form": self.add_form}))

    def get_readonly_fields(self, request: HttpRequest, obj: M | None = None) -> tuple[str, ...]:
        return self.immutable_fields if obj else ()
