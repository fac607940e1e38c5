"""The engine's profile, as Python values."""

from typing import Any


class Profile:
    """What each operation allocates. `str` gives the whole report."""

    def __init__(self, answer: dict[str, Any]) -> None:
        import json

        fields = json.loads(answer["profile"])
        self.error: str | None = fields["error"]
        self._rows = {row["name"]: row for row in fields["operations"]}
        self._answer = answer

    def allocations(self, operation: str) -> int:
        """The median allocations of a warm call, on both heaps. A destruction is named `drop KIND`."""
        return int(self._rows[operation]["allocations"])

    def bytes(self, operation: str) -> int:
        """The median bytes that a warm call asks for, on both heaps."""
        return int(self._rows[operation]["bytes"])

    def table(self) -> str:
        """The warm figures alone, in a form that is the same from run to run, for a snapshot test."""
        return str(self._answer["table"])

    def to_json(self) -> str:
        return str(self._answer["profile"])

    def assert_within_budgets(self) -> None:
        """Raises an AssertionError with the report, if an operation is over its budget or there was an error."""
        __tracebackhide__ = True
        if self.error is not None or any(row["breach"] for row in self._rows.values()):
            raise AssertionError(str(self))

    def __str__(self) -> str:
        return str(self._answer["text"])
