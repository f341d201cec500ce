import os
import signal
import subprocess
import sys
from pathlib import Path

from kit import PROJECT, Asserts, folder, never

from umwelt_guard import Broker, current_run, guard


def script(state, rest):
    start = f"""
import os, signal
from umwelt_guard import *
task = Broker(dir={PROJECT!r}, state={state!r}).open_task(context={{"tenant": "acme"}})
def spend(amount):
    try:
        print(guard(lambda amount: "paid", name="rush", task=task)(amount), flush=True)
    except Refusal as refusal:
        print(refusal.control, flush=True)
"""
    # This returns only once the broker, which shares the script's standard error, has gone too.
    done = subprocess.run(
        [sys.executable, "-W", "ignore::DeprecationWarning", "-c", start + rest], capture_output=True, text=True, timeout=120
    )
    return done.stdout + done.stderr


class Local(Asserts):
    def test_the_broker_stops_with_its_parent_and_the_budget_does_not(self):
        state = folder()
        self.assertEqual(script(state, "spend(20); os.kill(os.getpid(), signal.SIGKILL)"), "paid\n")
        self.assertEqual(script(state, "spend(20); spend(10)"), "rate_count\npaid\n")
        self.assertEqual(list(Path(state).glob("*.token")), [])

    def test_a_forked_child_shares_the_task_and_the_budget(self):
        self.assertEqual(script(folder(), "spend(10)\nif os.fork(): os.wait()\nspend(15)"), "paid\npaid\nrate_count\n")

    def test_a_broker_that_dies_withholds_the_result_and_the_next_call_starts_another(self):
        home = Path(folder())
        (home / "broker").write_text(f"#!/bin/sh\necho $$ > '{home}/pid'\nexec umwelt-broker \"$@\"\n")
        (home / "broker").chmod(0o755)

        def rush(amount):
            os.kill(int((home / "pid").read_text()), signal.SIGKILL)
            current_run().cancelled.wait(60)

        with Broker(dir=PROJECT, state=folder(), program=home / "broker") as broker:
            task = broker.open_task()
            with self.refused("unavailable", ran=True):
                guard(rush, task=task)(20)
            with self.refused("rate_count"):
                guard(never, name="rush", task=task)(amount=20)
        with self.refused("unavailable", "closed"):
            guard(never, name="echo", task=task)()

    def test_a_broker_that_cannot_start_says_why(self):
        broken = Path(folder())
        (broken / "umwelt.world.yml").write_text("tools: [a]\n")
        (broken / "umwelt.umw").write_text("tool { alow: true; }\n")
        for options, says in [
            ({"program": broken / "missing"}, "go install"),
            ({"program": "true"}, "ended at once"),
            ({"program": "echo"}, "not one that this version"),
            ({"dir": broken}, "umwelt.umw:1"),
        ]:
            with self.refused("unavailable", says):
                Broker(**{"dir": PROJECT, "state": folder(), **options}).open_task()

    def test_a_service_that_is_half_named_is_not_replaced_by_a_local_broker(self):
        for options in [{"url": ""}, {"executor_token": "x"}, {"url": "http://broker.invalid"}]:
            with self.refused("unavailable"):
                Broker(**options)
