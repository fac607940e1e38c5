"""The engine's report, as Python values."""

import sys
from typing import Any, Literal

Kind = Literal["leak", "growth", "crash", "hang", "panic", "retained", "exhausted"]


class Finding:
    """One fault, with its minimal trace. `str` gives it as the report shows it."""

    def __init__(self, fields: dict[str, Any]) -> None:
        self.kind: Kind = fields["kind"]
        self.headline: str = fields["headline"]
        self.trace: str = fields["trace"]
        self.resource: str | None = fields.get("resource")
        self.per_lap: float | None = fields.get("per_lap")
        # How many Python objects it gains per lap, by type, and the expression that holds them.
        self.objects: dict[str, float] = fields.get("objects", {})
        self.holder: str | None = (fields.get("holder") or {}).get("expression")
        self.repro: str | None = fields["repro"]
        self._text: str = fields["text"]

    def __str__(self) -> str:
        return self._text

    def __repr__(self) -> str:
        return f"<Finding {self.headline}>"


class Report:
    """The result of a check. `str` gives the text that a failing check raises."""

    def __init__(self, text: str, cautions: str) -> None:
        import json

        fields = json.loads(text)
        self.outcome: Literal["clean", "findings", "inconclusive", "error"] = fields["outcome"]
        self.findings = [Finding(finding) for finding in fields["findings"]]
        self.suspects = [Finding(finding) for finding in fields["suspects"]]
        self.allowed = [Finding(finding) for finding in fields["allowed"]]
        self.error: str | None = fields["error"]
        self.seed: int = fields["seed"]
        self._json = text
        self._text: str = fields["text"]
        self._cautions = cautions

    def to_json(self) -> str:
        """One element of `results` in the command's JSON."""
        return self._json

    def assert_clean(self) -> None:
        """Raises an AssertionError with the report unless the outcome is clean.

        Allowed findings and warnings are printed to standard error.
        """
        __tracebackhide__ = True
        if self.outcome != "clean":
            raise AssertionError(self._text)
        if self.allowed:
            print(self._text, file=sys.stderr)
        print(self._cautions, end="", file=sys.stderr)

    def __str__(self) -> str:
        return self._text

    def __repr__(self) -> str:
        return f"<Report {self._text.splitlines()[0]}>"
