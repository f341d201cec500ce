class Refusal(Exception):
    """A call was not allowed, or could not be decided. The text is fit for a model or a person."""

    def __init__(self, message: str, control: str = "unavailable", source: str = "", approval: str = "", ran: bool = False) -> None:
        super().__init__(message)
        self.control = control
        """The check that refused, such as "rate_count". It is "unavailable" if the broker gave no proper answer."""
        self.source = source
        """The position of the rule that decided."""
        self.approval = approval
        """The id under which the call is parked, if it still waits for a person."""
        self.ran = ran
        """True if the tool did run, and only its result is withheld."""


class ToolError(Exception):
    """Stands in for a tool's exception that held a secret. It has only the masked text."""


def unavailable(reason: str) -> Refusal:
    return Refusal(f"denied [unavailable]: {reason}")


def malformed(reason: str) -> Refusal:
    return Refusal(f"denied [malformed]: {reason}", "malformed")


def nonsense() -> Refusal:
    return unavailable("the answer is not one that this version of umwelt-broker gives: check the URL")
