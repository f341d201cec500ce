"""A support agent that may refund. main.go and agent.ts are the same program, on the same policy.

A script stands in for the model. Given a state folder, it only races.
"""

import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from pathlib import Path

from umwelt_guard import Approver, Broker, Refusal, Task, guard


@guard
def look_up(customer: str) -> str:
    return f"{customer} has 2 orders"


@guard
def refund(customer: str, amount: Decimal) -> str:
    return f"refunded {amount} to {customer}"


def open_ticket(broker: Broker, tenant: str, customer: str) -> Task:
    """Names the customer in the help desk's own words. What the customer wrote could name anyone."""
    return broker.open_task(principal="support-agent", context={"tenant": tenant}, request=f"A ticket from {customer}")


TICKETS = {
    "cus_101": [
        "look_up cus_101",
        "look_up cus_202",
        "refund cus_202 10",
        "refund cus_101 100",
        "refund cus_101 100.01",
        "refund cus_101 350",
    ],
    "cus_202": ["refund cus_202 50.01", "refund cus_202 50", "refund cus_202 200"],
}


def serve_tickets(broker: Broker) -> None:
    for sender, steps in TICKETS.items():
        print("A ticket of acme, from", sender)
        with open_ticket(broker, "acme", sender):
            for step in steps:
                tool, customer, *amount = step.split()
                try:
                    result = refund(customer, Decimal(amount[0])) if tool == "refund" else look_up(customer)
                except Refusal as refusal:
                    result = f"refused [{refusal.control}]"
                print(f"  {step}: {result}")


def answer(name: str, approver: Approver) -> None:
    """Stands in for the approver, who denies the first call and approves the second."""
    for approve in (False, True):
        for parked in approver.pending(wait=True):
            print(f"  {name} is asked about {parked.args['amount']}, and says {'yes' if approve else 'no'}")
            (approver.approve if approve else approver.deny)(parked.id)


def racer(broker: Broker, customer: str) -> bool:
    with open_ticket(broker, "globex", customer):
        try:
            refund(customer, Decimal("12.5"))
        except Refusal as refusal:
            if refusal.control == "rate_count":
                return False
            raise
    return True


def main(shared: str | None = None) -> None:
    with tempfile.TemporaryDirectory() as scratch, Broker(dir=Path(__file__).parent / "project", state=shared or scratch) as broker:
        if shared is None:
            approver = broker.approver(broker.add_approver("finance-lead"))
            threading.Thread(target=answer, args=("finance-lead", approver), daemon=True).start()
            serve_tickets(broker)
        with ThreadPoolExecutor(64) as pool:
            paid = sum(pool.map(lambda i: racer(broker, f"cus_{i}"), range(64)))
        print(f"64 tickets of globex race to refund 12.5 each: {paid} are paid")


if __name__ == "__main__":
    main(*sys.argv[1:])
