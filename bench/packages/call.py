"""A guarded call through the Python package, and two requests that do nothing. For each line "JOB N", it does that job N times."""

import asyncio
import sys

from umwelt_guard import Broker, guard


@guard
def refund(amount: int) -> str:
    return "refunded"


@guard(name="refund")
async def refund_async(amount: int) -> str:
    return "refunded"


async def main(folder: str, state: str) -> None:
    with Broker(dir=folder, state=state) as broker, broker.open_task():
        client = broker._connect()
        for line in sys.stdin:
            job, times = line.split()
            for _ in range(int(times)):
                if job == "call":
                    refund(5)
                elif job == "async":
                    await refund_async(5)
                else:
                    client.get("", "/healthz")
                    client.get("", "/healthz")
            print("done", flush=True)


asyncio.run(main(*sys.argv[1:]))
