"""Reading a request's parameters, and answering so that an unchanged reply costs no download."""

from collections import Counter
from hashlib import sha256
from typing import TypeVar

from aiohttp import web
from pydantic import BaseModel, ValidationError

from kbf.records import first_problem

Asked = TypeVar("Asked", bound=BaseModel)


def read_question(request: web.Request, kind: type[Asked], *, from_form: bool = False) -> Asked:
    """A form sends its empty fields too, and links to pages pick up stray parameters."""
    given = [*request.query.items(), *request.match_info.items()]
    if from_form:
        given = [(key, text) for key, text in given if text and key in kind.model_fields]
    for key, count in Counter(key for key, _ in given).items():
        if key not in kind.model_fields:
            known = ", ".join(kind.model_fields)
            raise web.HTTPBadRequest(text=f"{key[:60]!r} is no parameter here; there are: {known}")
        if count > 1:
            raise web.HTTPBadRequest(text=f"{key} is given more than once")
    try:
        return kind.model_validate(dict(given))
    except ValidationError as error:
        raise web.HTTPBadRequest(text=first_problem(error)) from None


def tagged(request: web.Request, text: str, content_type: str) -> web.Response:
    """The tag is the body's hash, so it changes with anything, the passing of time included."""
    body = text.encode()
    headers = {"ETag": f'"{sha256(body).hexdigest()[:32]}"', "Cache-Control": "no-cache"}
    if is_cached(request, headers):
        return web.Response(status=304, headers=headers)
    return web.Response(body=body, content_type=content_type, charset="utf-8", headers=headers)


def is_cached(request: web.Request, headers: dict[str, str]) -> bool:
    return any(
        tag.value in ("*", headers["ETag"].strip('"')) for tag in request.if_none_match or ()
    )
