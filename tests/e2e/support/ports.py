"""Loopback addresses that no other test can take."""
import contextlib
import socket


def authority(host, port):
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def bound_socket(host, port=0):
    bound = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    bound.bind((host, port))
    return bound


class Port(contextlib.AbstractContextManager):
    """Bound but not listening. The kernel gives it to nobody else, yet a server with SO_REUSEADDR can listen on it."""

    def __init__(self, host="127.0.0.1"):
        self.socket = bound_socket(host)
        self.host, self.port = host, self.socket.getsockname()[1]
        self.address = authority(host, self.port)
        self.url = f"http://{self.address}"

    def __exit__(self, *_):
        self.socket.close()


class Blackhole(Port):
    """Its accept queue is full, so the kernel drops every SYN."""

    def __init__(self):
        super().__init__()
        self.socket.listen(0)
        self.filler = socket.create_connection((self.host, self.port))

    def __exit__(self, *_):
        self.filler.close()
        self.socket.close()
