"""Builds the Ninja API, and so its OpenAPI document, from the use cases that have a `route`."""

import pkgutil
import re
from collections.abc import Callable, Collection
from functools import wraps
from importlib import import_module
from inspect import Parameter, Signature, getdoc, signature
from typing import Any

import pydantic_core
from django.conf import settings
from django.http import HttpRequest, HttpResponse, QueryDict
from ninja import NinjaAPI, Query, Router
from ninja.errors import HttpError, ValidationError
from ninja.openapi.schema import OpenAPISchema
from ninja.parser import Parser
from ninja.renderers import JSONRenderer

from memory.api import event_stream, public_views
from memory.api.authentication import AuthenticatedRequest
from memory.api.long_polling import wait_until_resolved
from memory.api.route_calls import call_route
from memory.api.serialization import Problem, build_json_response
from memory.domain.errors import DomainError, InvalidInputError
from memory.services.event_feed import EventView
from memory.services.json_input import parse_json, replace_lone_surrogates, split_batch
from memory.services.routes import ROUTES, Route
from memory.services.schemas import Page, Waiting

_TOKEN_REQUIRED: dict[str, Any] = {"security": [{"Bearer": []}]}


def build_api() -> NinjaAPI:
    api = _CordonApi(
        title="Cordon",
        version="1",
        description="Shared memory for teams of agents, with people in charge.",
        parser=_StrictJsonParser(),
        renderer=_PydanticJsonRenderer(),
        docs_url=None,
        urls_namespace="api",
    )
    for exception_class in (Exception, HttpError, ValidationError):
        api.add_exception_handler(exception_class, _handle_exception)
    api.add_decorator(_reject_unknown_parameters)
    router = Router()
    _import_route_modules()
    # A parameter can match a fixed segment, and a `path:` parameter several, so the most specific paths go first.
    for route in sorted(ROUTES, key=lambda route: ("{" in route.path, route.path.endswith("}"))):
        router.add_api_operation(
            route.path,
            [route.method],
            _build_view(route),
            response=signature(route.use_case).return_annotation,
            operation_id=route.operation_id,
            tags=[route.tag],
            openapi_extra=_TOKEN_REQUIRED,
        )
    router.get(
        "/events",
        response=Page[EventView],
        operation_id="list_events",
        tags=["knowledge"],
        openapi_extra=_TOKEN_REQUIRED,
    )(event_stream.list_events)
    api.add_router("", router)
    api.add_router("", public_views.router)
    return api


def _import_route_modules() -> None:
    for name in settings.API_ROUTE_MODULES:
        for module in pkgutil.iter_modules(getattr(import_module(name), "__path__", []), f"{name}."):
            import_module(module.name)


def _build_view(route: Route) -> Any:
    """Return a Ninja view that calls the route's use case. Ninja reads the inputs to parse from its signature."""
    use_case = route.use_case
    _, *parameters = signature(use_case).parameters.values()
    path_names = re.findall(r"(\w+)}", route.path)
    names = [*path_names, *(parameter.name for parameter in parameters[len(path_names) :])]
    annotations = {name: parameter.annotation for name, parameter in zip(names, parameters, strict=True)}
    if query_schema := Waiting if route.long_poll else annotations.get("query"):
        annotations["query"] = Query[query_schema]  # type: ignore[misc,valid-type]

    async def call_use_case(request: AuthenticatedRequest, response: HttpResponse, **values: Any) -> HttpResponse:
        if route.long_poll:
            await wait_until_resolved(request.auth, values["id"], values["query"].wait)
        args = [values[name] for name in names]
        response.content = await call_route(route, request.auth, args, request.body_bytes)
        return response

    view: Any = call_use_case
    view.__name__, view.__doc__ = use_case.__name__, getdoc(use_case)
    view.__signature__ = Signature(
        [
            Parameter(name, Parameter.POSITIONAL_OR_KEYWORD, annotation=annotation)
            for name, annotation in ({"request": HttpRequest, "response": HttpResponse} | annotations).items()
        ]
    )
    return view


class _StrictJsonParser(Parser):
    def parse_body(self, request: HttpRequest) -> Any:
        if request.path.endswith("/reports/batch"):
            return split_batch(request.body)
        return parse_json(replace_lone_surrogates(request.body) if "/inbound/" in request.path else request.body)


class _PydanticJsonRenderer(JSONRenderer):
    def render(self, request: HttpRequest, data: Any, *, response_status: int) -> bytes:
        return pydantic_core.to_json(data)


class _CordonApi(NinjaAPI):
    def get_root_path(self, path_params: dict[str, Any]) -> str:
        # The base class would look in ROOT_URLCONF, which holds only the pages.
        return "/api/v1/"

    def create_temporal_response(self, request: HttpRequest) -> HttpResponse:
        return build_json_response()

    def get_openapi_schema(self, *args: Any, **kwargs: Any) -> OpenAPISchema:
        """Add the token scheme, and the `Problem` schema as the default response of every operation."""
        schema = super().get_openapi_schema(*args, **kwargs)
        schema["components"]["securitySchemes"] = {"Bearer": {"type": "http", "scheme": "bearer"}}
        schema["components"]["schemas"]["Problem"] = Problem.model_json_schema()
        content = {"application/problem+json": {"schema": {"$ref": "#/components/schemas/Problem"}}}
        for methods in schema["paths"].values():
            for operation in methods.values():
                operation["responses"]["default"] = {"description": "A problem (RFC 9457).", "content": content}
        return schema


def _validate_parameters(query: QueryDict, allowed_names: Collection[str]) -> None:
    """Reject unknown or repeated query parameters. Ignoring one would return a plausible but wrong result."""
    if unknown_names := query.keys() - allowed_names:
        raise InvalidInputError(
            {min(unknown_names): f"not a parameter of this call, which takes: {', '.join(allowed_names) or 'none'}"}
        )
    if repeated_names := [name for name, values in query.lists() if values[1:]]:
        raise InvalidInputError({repeated_names[0]: "may be given only once"})


def _reject_unknown_parameters[**P, R](view: Callable[P, R]) -> Callable[P, R]:
    @wraps(view)
    def call_view(*args: P.args, **kwargs: P.kwargs) -> R:
        request, allowed_names = args[0], getattr(type(kwargs.get("query")), "model_fields", {})
        assert isinstance(request, HttpRequest)
        if request.META["QUERY_STRING"]:
            _validate_parameters(request.GET, allowed_names)
        return view(*args, **kwargs)

    return call_view


def _handle_exception(request: HttpRequest, error: Any) -> HttpResponse:
    if isinstance(error, ConnectionAbortedError):
        raise error
    if isinstance(error, ValidationError):
        # Strip Ninja's `loc` prefix: the request part and, for a body, the view's parameter name.
        field_errors = (
            {**field_error, "loc": field_error["loc"][2 if field_error["loc"][0] == "body" else 1 :]}
            for field_error in error.errors
        )
        error = InvalidInputError.from_pydantic(field_errors)
    elif isinstance(error.__cause__, DomainError):
        error = error.__cause__
    return event_stream.build_error_response(request, error)
