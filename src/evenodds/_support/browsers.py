"""Keeps other sites' web pages away from a server that has no login.

A page can make its visitor's browser call 127.0.0.1. The browser then names the page in `Origin`, or, if the page's own
domain was pointed at this machine (DNS rebinding), names that domain in `Host`.
"""

from dataclasses import dataclass
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose


@dataclass(frozen=True)
class BrowserGuard:
    """An ASGI app around `app`. `address` is where the server listens: beyond loopback, it may have any name."""

    app: ASGIApp
    address: str = "127.0.0.1"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_without_cors(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = message.get("headers", ())
                message["headers"] = [pair for pair in headers if not pair[0].lower().startswith(b"access-control-")]
            await send(message)

        objection = None if scope["type"] == "lifespan" else self._objection(Headers(scope=scope))
        if objection is None:
            await self.app(scope, receive, send_without_cors)
        elif scope["type"] == "websocket":
            await WebSocketClose()(scope, receive, send)
        else:
            await PlainTextResponse(objection, 403)(scope, receive, send)

    def _objection(self, headers: Headers) -> str | None:
        host, origin = headers.get("host"), headers.get("origin")
        if host is not None and _is_loopback(self.address) and not _is_loopback(host):
            return f"This server answers to 127.0.0.1 and localhost, and the request's Host is {host!r}."
        if origin not in (None, f"http://{host}", f"https://{host}"):
            return f"This server does not answer other sites' pages, and the request's Origin is {origin!r}."
        return None


def _is_loopback(host: str) -> bool:
    """Whether a name or address, with or without a port, can only mean this machine."""
    try:
        name = urlsplit(f"//{host}").hostname or ""
        return name == "localhost" or ip_address(name).is_loopback
    except ValueError:
        return False
