"""What the tests of operating curfew share."""
from .admin import Admin
from .process import config_for

UPGRADE = {"Connection": "Upgrade", "Upgrade": "websocket"}


def start_watched(curfew, free_port, *servers, top=None, **settings):
    """Like proxy_to, with an admin listener. Returns the proxy and its Admin."""
    address = free_port().address
    return curfew(config_for(*servers, top={"admin": address, **(top or {})}, **settings)), Admin(address)


def echoing_tunnel(request):
    request.send("HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
    while True:
        request.send(request.connection.read_exactly(1))


def open_tunnel(proxy):
    tunnel = proxy.connect()
    assert tunnel.get("/socket", UPGRADE).status == 101
    return tunnel


def echoes(tunnel):
    tunnel.send("ping")
    return tunnel.read_exactly(4) == b"ping"
