import contextlib
import http.client
import ipaddress
import os
import socket
import ssl
import time
import urllib.parse
from collections import deque
from collections.abc import Callable, Mapping

from ._json import Object, decode, encode, expect
from ._refusal import Refusal, unavailable
from ._threads import Interrupt

POLL_SECONDS = 20  # for which one request waits; it is less than proxies put up with
_MAX_ANSWER = 128 << 20  # bytes; the service sends at most 32 MiB of output or of a fetched body, in base64
_IDLE_SECONDS = 30  # a connection is dropped well before the service would, so that no request meets one as it closes


class Client:
    """Requests to one service. All but a proper success is a Refusal, and nothing is sent twice."""

    def __init__(
        self,
        url: str,
        operator_token: str | None,
        executor_token: str | None,
        timeout: float,
        *,
        plain_http: bool = False,
        tls: ssl.SSLContext | None = None,
        is_alive: Callable[[], bool] = lambda: True,
    ) -> None:
        self._url = _checked_url(url, plain_http)
        self._tls = (tls or ssl.create_default_context()) if self._url.scheme == "https" else None
        self._operator_token, self._executor_token, self._timeout = operator_token, executor_token, timeout
        self._is_alive = is_alive
        self._idle: deque[tuple[http.client.HTTPConnection, float, int]] = deque()

    @property
    def operator_token(self) -> str:
        return _needed(self._operator_token, "operator")

    @property
    def executor_token(self) -> str:
        return _needed(self._executor_token, "executor")

    def post(self, token: str, path: str, body: Mapping[str, object], *, extra_seconds: float = 0) -> Object:
        return self._request("POST", path, token, encode(body).encode(), extra_seconds, None)

    def get(self, token: str, path: str, *, wait: bool = False, interrupt: Interrupt | None = None) -> Object:
        if wait:
            return self._request("GET", f"{path}?wait={POLL_SECONDS}", token, None, POLL_SECONDS, interrupt)
        return self._request("GET", path, token, None, 0, interrupt)

    def _request(self, method: str, path: str, token: str, body: bytes | None, extra_seconds: float, interrupt: Interrupt | None) -> Object:
        # Another program may take the port of a local broker that has died.
        if not self._is_alive():
            raise unavailable("the broker has stopped")
        # http.client would quote a bad token in its error.
        if not (token.isascii() and token.isprintable()):
            raise unavailable("a token holds a line break, or another character that no token has")
        with contextlib.ExitStack() as on_failure:
            try:
                connection = self._connection()
                on_failure.callback(connection.close)
                connection.sock.settimeout(self._timeout + extra_seconds)
                with interrupt.covering(connection.sock) if interrupt else contextlib.nullcontext():
                    headers = {"Authorization": "Bearer " + token, "Content-Type": "application/json"}
                    connection.request(method, self._url.path.rstrip("/") + path, body, headers)
                    response = on_failure.enter_context(connection.getresponse())
                    data = response.read(_MAX_ANSWER)
            except (OSError, http.client.HTTPException) as error:
                raise unavailable(f"the broker did not answer: {str(error)[:200] or type(error).__name__}") from error
            if response.isclosed() and not response.will_close:
                on_failure.pop_all()
                self._idle.append((connection, time.monotonic(), os.getpid()))
        return _read(response.status, data)

    def _connection(self) -> http.client.HTTPConnection:
        with contextlib.suppress(IndexError):  # none is idle
            while True:
                connection, since, owner = self._idle.pop()
                # After a fork, a connection is the parent's.
                if owner == os.getpid() and time.monotonic() - since < _IDLE_SECONDS and _is_quiet(connection.sock):
                    return connection
                connection.close()
        host = self._url.netloc.rpartition("@")[2]
        if self._tls:
            connection = http.client.HTTPSConnection(host, timeout=self._timeout, context=self._tls)
        else:
            connection = http.client.HTTPConnection(host, timeout=self._timeout)
        connection.connect()
        return connection

    def close(self) -> None:
        with contextlib.suppress(IndexError):
            while True:
                self._idle.pop()[0].close()


def _is_quiet(connection: socket.socket) -> bool:
    """An idle connection has something to read only if the service has closed it."""
    connection.setblocking(False)
    try:
        connection.recv(1)
    except (BlockingIOError, ssl.SSLWantReadError):
        return True
    except OSError:
        return False
    return False


def _read(status: int, data: bytes) -> Object:
    if status == 200:
        return decode(data)
    try:
        problem = decode(data)
        message = expect(str, problem.get("error"))
    except Refusal:
        raise unavailable(f"the broker's address answered with status {status}") from None
    control = expect(str, problem.get("control", "not_found" if status == 404 else "unavailable"))
    approval = expect(str, problem.get("approval", "")) if status == 409 else ""
    raise Refusal(message, control, expect(str, problem.get("source", "")), approval)


def _needed(token: str | None, whose: str) -> str:
    if not token:
        raise unavailable(f"this needs {whose}_token, or $UMWELT_{whose.upper()}_TOKEN")
    return token.strip()


def _checked_url(url: str, plain_http: bool) -> urllib.parse.SplitResult:
    parsed = urllib.parse.urlsplit(url)
    # The text is not repeated, since it may hold a password.
    if parsed.scheme not in ("http", "https") or not parsed.hostname:
        raise unavailable("the broker's URL must start with http:// or https://")
    if parsed.scheme == "http" and not plain_http and not _is_loopback(parsed.hostname):
        raise unavailable("plain HTTP would show the tokens to the network: use https://, or set plain_http where a proxy does TLS")
    return parsed


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def segment(text: str) -> str:
    """Makes an id one part of a path, whatever it holds."""
    return urllib.parse.quote(text, safe="")
