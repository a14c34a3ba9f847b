import pytest
from starlette.applications import Starlette
from starlette.middleware.cors import CORSMiddleware
from starlette.responses import PlainTextResponse
from starlette.routing import Route, WebSocketRoute
from starlette.testclient import TestClient
from starlette.websockets import WebSocketDisconnect

from evenodds._support.browsers import BrowserGuard


async def greet(socket):
    await socket.accept()
    await socket.send_text("hello")
    await socket.close()


def client(address="127.0.0.1"):
    app = Starlette(routes=[Route("/", lambda request: PlainTextResponse("hello")), WebSocketRoute("/", greet)])
    return TestClient(BrowserGuard(CORSMiddleware(app, allow_origins=["*"]), address), "http://127.0.0.1:4200")


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"Host": "localhost:8000"}, 200),
        ({"Host": "[::1]:4200"}, 200),
        ({"Origin": "http://127.0.0.1:4200"}, 200),
        ({"Origin": "https://site.example"}, 403),
        ({"Origin": "http://127.0.0.1:8888"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": "site.example:4200", "Origin": "http://site.example:4200"}, 403),
        ({"Host": "127.0.0.1.site.example"}, 403),
        ({"Host": "["}, 403),
    ],
)
def test_only_programs_and_the_servers_own_pages_are_answered(headers, status):
    with client() as guarded:
        response = guarded.get("/", headers=headers)
    assert response.status_code == status
    assert "access-control-allow-origin" not in response.headers


def test_a_server_on_the_network_may_have_any_name_but_answers_no_other_site():
    guarded = client("0.0.0.0")
    assert guarded.get("/", headers={"Host": "models.example"}).status_code == 200
    assert guarded.get("/", headers={"Host": "models.example", "Origin": "https://site.example"}).status_code == 403


def test_another_sites_websocket_is_closed():
    with client().websocket_connect("ws://127.0.0.1:4200/") as socket:
        assert socket.receive_text() == "hello"
    foreign = client().websocket_connect("ws://127.0.0.1:4200/", headers={"Origin": "https://site.example"})
    with pytest.raises(WebSocketDisconnect), foreign:
        pass
