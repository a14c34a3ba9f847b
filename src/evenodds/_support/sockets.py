"""Listening sockets for the servers that evenodds starts."""

import socket


def listen(host: str, port: int) -> socket.socket:
    listener = socket.create_server((host, port))
    # asyncio leaves Nagle's algorithm on for a socket made this way, which delays each answer by 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
