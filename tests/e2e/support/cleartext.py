"""A server that asks for the password in clear text, as MySQL does for PAM, LDAP and IAM users.

Real PAM would need files in the machine's /etc. So this one checks the password itself, and then relays the connection
to a MariaDB without TLS, where the user has no password.
"""

import select
import socket
import ssl
import struct
import threading
from contextlib import suppress

from pymysql.constants import CLIENT

from .machine import run
from .mysql import PASSWORD

ASK_FOR_CLEAR_TEXT = b"\xfemysql_clear_password\0"
ACCESS_DENIED = b"\xff" + struct.pack("<H", 1045) + b"#28000Access denied"
# A client's answer to the greeting starts with this many bytes of flags. A request for TLS has nothing more.
FLAGS_SIZE = 32


class CleartextServer:
    """Listens on a port of its own, with or without TLS, or on a socket in `folder`. `heard` is each password sent."""

    def __init__(self, mysql, folder, transport):
        self.heard, self._mysql = [], mysql
        self._tls = _tls_context(folder) if transport == "tls" else None
        if transport == "socket":
            self.options = {"socket": str(folder / "sock")}
            self._listener = socket.create_server(self.options["socket"], family=socket.AF_UNIX)
            (folder / "sock").chmod(0o777)
        else:
            self._listener = socket.create_server(("127.0.0.1", 0))
            self.options = {"host": "127.0.0.1", "port": self._listener.getsockname()[1]}
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=(client,), daemon=True).start()

    def _serve(self, client):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self._mysql.port)) as server:
            _, greeting = _read(server)
            _write(client, 0, _offering_tls(greeting) if self._tls else greeting)
            number, login = _read(client)
            if len(login) == FLAGS_SIZE:
                client = self._tls.wrap_socket(client, server_side=True)
                number, login = _read(client)
            _write(client, number + 1, ASK_FOR_CLEAR_TEXT)
            number, password = _read(client)
            self.heard.append(password.rstrip(b"\0").decode(errors="replace"))
            if password == f"{PASSWORD}\0".encode():
                _write(client, number + 1, _log_in(server, login))
                _relay(client, server)
            else:
                _write(client, number + 1, ACCESS_DENIED)
        client.close()


def _tls_context(folder):
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -keyout key.pem -out cert.pem"
    run("openssl", *request.split(), cwd=folder)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "cert.pem", folder / "key.pem")
    return context


def _offering_tls(greeting):
    # After the version come the connection's id, the start of the scramble, and a filler.
    place = greeting.index(0, 1) + 1 + 4 + 8 + 1
    (flags,) = struct.unpack_from("<H", greeting, place)
    return greeting[:place] + struct.pack("<H", flags | CLIENT.SSL) + greeting[place + 2 :]


def _log_in(server, login):
    """Sends the client's login on, without TLS and without its proof of the password. Returns the verdict."""
    (flags,) = struct.unpack_from("<I", login)
    proof = login.index(0, FLAGS_SIZE) + 1
    rest = login[proof + 1 + login[proof] :]
    _write(server, 1, struct.pack("<I", flags & ~CLIENT.SSL) + login[4:proof] + b"\0" + rest)
    number, verdict = _read(server)
    if verdict.startswith(b"\xfe"):
        _write(server, number + 1, b"")
        _, verdict = _read(server)
    return verdict


def _relay(client, server):
    while True:
        for sender in select.select([client, server], [], [])[0]:
            data = sender.recv(1 << 16)
            if not data:
                return
            (server if sender is client else client).sendall(data)


def _read(peer):
    """A packet's number and its content."""
    header = _read_exactly(peer, 4)
    return header[3], _read_exactly(peer, int.from_bytes(header[:3], "little"))


def _read_exactly(peer, size):
    data = b""
    while len(data) < size:
        more = peer.recv(size - len(data))
        if not more:
            raise ConnectionError("the peer has hung up")
        data += more
    return data


def _write(peer, number, content):
    peer.sendall(len(content).to_bytes(3, "little") + bytes([number]) + content)
