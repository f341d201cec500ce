import asyncio
import contextlib
import dataclasses
import datetime
import enum
import inspect
import pickle
import threading
import traceback
import unittest
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from pathlib import Path

from kit import PROJECT, SECRET, STARS, Asserts, Service, listen, never

from umwelt_guard import Broker, ToolError, current_run, guard

service: Service


def setUpModule():
    global service
    service = Service()


@guard
def pay(amount, note=None):
    return amount, note


def giving(value):
    return guard(lambda: value, name="echo")()


@dataclasses.dataclass(frozen=True, slots=True)
class Row:
    key: object


class Sync(Asserts):
    def setUp(self):
        self.task = self.enterContext(service.broker.open_task(principal="ana"))
        self.addCleanup(service.instead.clear)
        service.seen.clear()

    def test_a_call_is_one_round_trip_before_the_tool_and_one_after(self):
        def routes():
            return [route for route, _ in service.posts()]

        self.assertEqual(guard(routes, name="echo")(), ["POST /v1/calls"])
        self.assertEqual(routes(), ["POST /v1/calls", "POST /v1/runs/ID/output"])

    def test_a_denial_names_its_rule(self):
        with self.refused("least_privilege") as caught:
            guard(never, name="forbidden")()
        self.assertEqual(pickle.loads(pickle.dumps(caught.exception)).source, "umwelt.umw:3")

    def test_every_argument_is_judged_by_name(self):
        database = threading.Lock()

        class Shop:
            @guard(name="echo", unjudged=["db"])
            def sell(self, first, /, second=Decimal("1.10"), *rest, db=database, only=1e22, **more):
                return first, second, rest, db, only, more

        colour = enum.Enum("Colour", {"RED": "red"}).RED
        more = {"row": Row(Path("/a")), "day": datetime.date(2000, 1, 2)}
        self.assertEqual(Shop().sell(2**70, **more), (2**70, Decimal("1.10"), (), database, 1e22, more))
        sent = '"args":{"first":1180591620717411303424,"second":1.10,"only":1e+22,"row":{"key":"/a"},"day":"2000-01-02"}'
        self.assertIn(sent, service.posts()[0][1])
        Shop().sell(colour, True, "é", None)
        self.assertIn('"args":{"first":"red","second":true,"rest":["é",null],"only":1e+22}', service.posts()[2][1])
        with self.refused("malformed", "twice"):
            Shop().sell(1000, first=1)
        self.assertEqual(list(inspect.signature(pay).parameters), ["amount", "note"])

    def test_a_default_and_the_last_digit_count(self):
        with self.refused("elevation"):
            guard(lambda amount=500: never(), name="pay", wait=False)()
        with self.refused("elevation") as caught:
            guard(never, name="pay", wait=False)(amount=Decimal("100.00000000000000000001"))
        self.assertTrue(caught.exception.approval)
        self.assertEqual(pay(Decimal("1E+2")), (100, None))

    def test_what_json_cannot_say_is_refused_before_any_request(self):
        cycle = []
        cycle += [cycle, cycle]
        for amount in [
            float("nan"),
            float("inf"),
            Decimal("sNaN"),
            10**5000,
            b"1",
            {1: 2},
            "\ud800",
            object(),
            iter([1]),
            threading.Lock(),
            cycle,
        ]:
            with self.subTest(type(amount)), self.refused("malformed"):
                pay(amount)
        self.assertEqual(service.posts(), [])

    def test_mistakes_show_where_the_function_is_defined(self):
        def stream():
            yield 1

        for function, options in [(stream, {}), (never, {"unjudged": ["db"]}), (never, {"nmae": "x"})]:
            self.assertRaises(TypeError, guard, function, **options)

    def test_a_call_in_no_task_is_refused(self):
        def within():
            with self.task.current():
                return pay(1)

        with ThreadPoolExecutor() as pool:
            self.assertEqual(pool.submit(within).result(), (1, None))
            with self.refused("authentication", "no task"):
                pool.submit(pay, 1).result()
            self.assertEqual(pool.submit(guard(lambda: 1, name="echo", task=self.task)).result(), 1)

    def test_a_relative_path_is_judged_from_the_current_folder(self):
        read = guard(lambda path: current_run().accesses, name="read")
        with contextlib.chdir(PROJECT):
            self.assertEqual(read("a.txt"), [("read", "file", "/a.txt")])
            with contextlib.chdir("private"), self.refused("resource_scope"):
                read(Path("a.txt"))

    def test_a_change_during_the_wait_does_not_reach_the_tool(self):
        note = ["as shown"]

        def answer(_):
            note.append("added later")
            [parked] = service.approver.pending(wait=True)
            self.assertEqual(parked.args, {"amount": Decimal("100.10"), "note": ["as shown"]})
            service.approver.approve(parked.id)

        self.assertEqual(guard(pay.__wrapped__, on_wait=answer)(Decimal("100.10"), note), (Decimal("100.10"), ["as shown"]))
        with self.refused("elevation", "too much"):
            guard(never, name="pay", on_wait=lambda id: service.approver.deny(id, "too much"))(amount=101)

    def test_a_revocation_tells_the_tool_and_withholds_its_result(self):
        @guard(name="echo")
        def slow():
            revoking = threading.Thread(target=service.broker.revoke, args=[self.task.id])
            revoking.start()
            self.addCleanup(revoking.join)
            told.append(current_run().cancelled.wait(60))

        told = []
        with self.refused("revocation", ran=True):
            slow()
        self.assertEqual(told, [True])

    def test_taints_hold_and_grants_narrow(self):
        send = guard(lambda: "sent", name="send")
        self.assertEqual(send(), "sent")
        with self.task.delegate(grants=[{"tool": "inbox"}]):
            with self.refused("least_privilege"):
                send()
            self.assertRaises(ZeroDivisionError, guard(lambda: 1 / 0, name="inbox"))
        with self.refused("provenance"):
            send()
        self.assertEqual(self.task.taints(), ["untrusted"])
        with self.refused("malformed"):
            service.broker.open_task(grant=[])

    def test_a_result_keeps_its_shape_and_loses_its_secrets(self):
        class Hidden:
            def __str__(self):
                return SECRET

        class Slotted:
            __slots__ = ("key", "unset")

        slotted = Slotted()
        slotted.key = SECRET
        self.assertEqual((giving(slotted).key, slotted.key), (STARS, SECRET))
        pair = namedtuple("pair", "a b")
        clean = [datetime.datetime.now(datetime.UTC), datetime.timedelta(1), Path("/a"), 1j, Decimal(1), "\ud800", ""]
        clean.append(clean)
        self.assertIs(giving(clean), clean)

        def held(text):
            return {"clean": clean, text: (1, {f"é\n{text}"}), "bytes": b"\xff" + text.encode(), "row": Row(pair(0, [text]))}

        self.assertEqual(giving(held(SECRET)), held(STARS))
        self.assertEqual(giving([Hidden(), SECRET.encode().hex()]), [STARS, STARS * 2])
        for unread in [iter([SECRET]), asyncio.sleep(0), "x" * (24 << 20)]:
            with self.refused("malformed", ran=True):
                giving(unread)

    def test_an_exception_loses_its_secrets(self):
        @guard(name="echo")
        def fail(chained):
            raise ValueError("failed" if chained else SECRET) from KeyError(SECRET)

        for chained, text in [(False, STARS), (True, "failed")]:
            with self.assertRaises(ToolError) as caught:
                fail(chained)
            self.assertEqual(str(caught.exception), f"ValueError: {text}")
            self.assertIsNone(caught.exception.__context__)
        service.instead["POST /v1/runs/ID/output"] = lambda: None
        with self.refused("unavailable", ran=True) as caught:
            fail(False)
        self.assertNotIn(SECRET, "".join(traceback.format_exception(caught.exception)))

    def test_a_request_gets_a_secret_that_the_tool_never_sees(self):
        url = listen(lambda request, body: (200, body + request.headers["X-Key"].encode("latin-1")))
        get = guard(lambda path: current_run().fetch(url + path, method="POST", body=b"x").body == b"x" + STARS.encode(), name="echo")
        self.assertIs(get("/open"), True)
        with self.refused("egress"):
            get("/closed")

    def test_nonsense_is_a_refusal(self):
        bodies = [b"", b"{}", b"null", b"\xff", b"[" * 100_000, b'{"clean":1,"run":1}', b'{"run":"x","task":"other"}', b'{"masked":""}']
        for answer in [*((200, body) for body in bodies), (500, b"oops"), (302, b""), (409, b"{}"), (201, b'{"clean":true}'), None]:
            service.instead.clear()
            service.instead["POST /v1/runs/ID/output"] = lambda answer=answer: answer
            with self.refused("unavailable", ran=True):
                giving("result")
            service.instead["POST /v1/calls"] = lambda answer=answer: answer
            with self.refused("unavailable"):
                guard(never, name="echo")()
        service.instead["POST /v1/calls"] = lambda: (409, b'{"error":"parked","approval":"0123456789abcdef"}')
        service.instead["GET /v1/task/approvals/ID"] = lambda: (200, b'{"answered":true}')
        with self.refused("unavailable"):
            guard(never, name="echo")()

        over = threading.Event()
        self.addCleanup(over.set)
        service.instead["POST /v1/calls"] = lambda: over.wait() and None
        with Broker(**service.options, timeout=0.05) as impatient, self.refused("unavailable", "timed out"):
            guard(never, name="echo", task=impatient.task(self.task.handle))()


class Async(Asserts, unittest.IsolatedAsyncioTestCase):
    def setUp(self):
        self.addCleanup(service.instead.clear)

    async def asyncSetUp(self):
        asyncio.get_running_loop().slow_callback_duration = 60

    async def test_calls_that_wait_hold_up_no_others(self):
        @guard
        async def pay(amount):
            await asyncio.sleep(0)
            return f"{amount} {SECRET}"

        self.assertTrue(inspect.iscoroutinefunction(pay))
        async with await service.broker.open_task_async():
            # More than asyncio's own pool has threads.
            amounts = range(101, 135)
            waiting = asyncio.gather(*(pay(amount) for amount in amounts))
            while len(parked := await asyncio.to_thread(service.approver.pending, wait=True)) < len(amounts):
                pass
            self.assertEqual(await pay(1), f"1 {STARS}")
            for call in parked:
                await asyncio.to_thread(service.approver.approve, call.id)
            self.assertEqual(await waiting, [f"{amount} {STARS}" for amount in amounts])
            with self.refused("least_privilege"):
                await guard(pay.__wrapped__, name="forbidden")(1)

    async def test_a_cancelled_wait_does_not_run_the_tool_after_a_yes(self):
        loop, parked, ran = asyncio.get_running_loop(), asyncio.Queue(), []

        async def pay(amount):
            ran.append(amount)

        async with await service.broker.open_task_async():
            waiting = asyncio.create_task(guard(pay, on_wait=lambda id: loop.call_soon_threadsafe(parked.put_nowait, id))(200))
            approval = await parked.get()
            waiting.cancel()
            with self.assertRaises(asyncio.CancelledError):
                await waiting
            await asyncio.to_thread(service.approver.approve, approval)
            # The answer is still there for the next such call, so the first has not used it.
            await guard(pay, wait=False)(200)
            self.assertEqual(ran, [200])

    async def test_a_cancelled_tool_ends_its_run(self):
        ended = threading.Event()
        service.instead["POST /v1/runs/ID/output"] = lambda: ended.set() or (200, b'{"clean":true}')

        @guard
        async def echo():
            asyncio.current_task().cancel()
            await asyncio.Event().wait()

        async with await service.broker.open_task_async():
            with self.assertRaises(asyncio.CancelledError):
                await asyncio.create_task(echo())
            self.assertTrue(await asyncio.to_thread(ended.wait, 60))

    async def test_the_end_of_the_task_cancels_the_tool_and_not_its_caller(self):
        @guard
        async def echo():
            await asyncio.to_thread(task.end)
            await asyncio.Event().wait()

        async with await service.broker.open_task_async() as task:
            with self.refused("revocation", ran=True):
                await echo()
            self.assertEqual(asyncio.current_task().cancelling(), 0)
