"""packages/packages_test.go sets the variables that these tests read, and puts both commands on the PATH."""

import contextlib
import http.client
import http.server
import json
import os
import re
import subprocess
import tempfile
import threading
import unittest

from umwelt_guard import Broker, Refusal

PROJECT = os.environ["UMWELT_TEST_PROJECT"]
SECRET = os.environ["TEST_KEY"]
STARS = "*" * len(SECRET.encode())


def never(**_):
    raise AssertionError("the tool ran")


def folder():
    return unittest.enterModuleContext(tempfile.TemporaryDirectory())


def listen(respond):
    """Serves on loopback. respond gets the handler and the body, and returns a status and a body, or None to hang up."""

    class Handler(http.server.BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_POST(self):
            answer = respond(self, self.rfile.read(int(self.headers.get("Content-Length", 0))))
            self.close_connection = answer is None
            if answer:
                with contextlib.suppress(OSError):
                    self.wfile.write(b"HTTP/1.1 %d X\r\nContent-Length: %d\r\n\r\n%s" % (answer[0], len(answer[1]), answer[1]))

        do_GET = do_POST

    class Server(http.server.ThreadingHTTPServer):
        request_queue_size = 128
        block_on_close = False

        def handle_error(self, *_):
            pass  # a cancelled caller hangs up

    server = unittest.enterModuleContext(Server(("127.0.0.1", 0), Handler))
    threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
    unittest.addModuleCleanup(server.shutdown)
    return f"http://127.0.0.1:{server.server_port}"


class Service:
    """A real broker behind a proxy that notes each request, and can answer in its place."""

    def __init__(self):
        command = ["umwelt-broker", "local", "--state", folder()]
        process = unittest.enterModuleContext(subprocess.Popen(command, cwd=PROJECT, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
        greeting = json.loads(process.stdout.readline())
        self.host = greeting["url"].removeprefix("http://")
        self.seen, self.instead = [], {}
        self.options = {**greeting, "url": listen(self.respond)}
        self.broker = unittest.enterModuleContext(Broker(**self.options))
        self.approver = self.broker.approver(self.broker.add_approver("on-call"))

    def respond(self, request, body):
        route = re.sub(r"/[A-Za-z0-9]{16,}", "/ID", f"{request.command} {request.path}").partition("?")[0]
        self.seen.append((route, body.decode()))
        if route in self.instead:
            return self.instead[route]()
        with contextlib.closing(http.client.HTTPConnection(self.host)) as onward:
            onward.request(request.command, request.path, body, {"Authorization": request.headers["Authorization"]})
            answer = onward.getresponse()
            return answer.status, answer.read()

    def posts(self):
        """A busy machine can make any tool slow enough to be watched, which takes a GET beside it."""
        return [(route, body) for route, body in self.seen if route != "GET /v1/runs/ID"]


class Asserts(unittest.TestCase):
    @contextlib.contextmanager
    def refused(self, control, says="", ran=False):
        with self.assertRaisesRegex(Refusal, says or ".") as caught:
            yield caught
        self.assertEqual((caught.exception.control, caught.exception.ran), (control, ran), caught.exception)
