"""What leaks, by type, and the expression that holds it."""

import pytest

SCRIPT = """\
import collections, ctypes, functools, gc, types, leakproof

class Plan: pass
class Slotted: __slots__ = ["plans"]
class Model:
    registry = []
    def __init__(self): self.plans = []

def closed_over():
    plans = []
    return lambda: plans.append(Plan())

CACHE = {"k": Model(), 7: (Slotted(),), Plan: []}
CACHE[7][0].plans = collections.deque()
SEEN = set()
remember = closed_over()
memo = functools.cache(lambda key: Plan())

def step() -> None:
    scratch = [(1, object()), {"a": [2]}]
    del scratch
    %s

print(leakproof.search(step, cases=0, laps=64).to_json())
"""


def counts(finding):
    return {name: round(per_lap, 1) for name, per_lap in finding["objects"].items()}


@pytest.mark.parametrize(
    ("line", "expression"),
    [
        ("CACHE['k'].plans.append(Plan())", "__main__.CACHE['k'].plans"),
        ("CACHE[7][0].plans.append(Plan())", "__main__.CACHE[7][0].plans"),
        ("CACHE[Plan].append(Plan())", "__main__.CACHE[...]"),
        ("Model.registry.append(Plan())", "__main__.Model.registry"),
        ("SEEN.add(Plan())", "__main__.SEEN"),
        ("remember()", "__main__.remember.__closure__[0].cell_contents"),
        ("memo(Plan)  and memo(object())", "__main__.memo"),
    ],
)
def test_the_holder_is_an_expression(project, line, expression):
    [finding] = project.findings(SCRIPT % line)
    assert (finding["holder"]["root"], finding["holder"]["expression"]) == ("the module __main__", expression)
    assert f"held by {expression}\n" in finding["text"]
    assert counts(finding)["Plan"] == 1
    assert not finding["reference_leak"]


@pytest.mark.parametrize(("value", "kind"), [("(step, step)", "tuple"), ("[step]", "list"), ("{'a': step}", "dict")])
def test_an_object_has_its_own_line_and_not_that_of_the_last_one_to_die(project, value, kind):
    [finding] = project.findings(SCRIPT % f"value = {value}\n    Model.registry.append(value)")
    assert counts(finding) == {kind: 1}
    assert finding["stack"] == ["step (script.py:22)"]


@pytest.mark.parametrize(("value", "kind"), [("Plan()", "Plan"), ("[1]", "list"), ("bytes(100)", "bytes")])
def test_an_object_that_nothing_refers_to_is_a_reference_leak(project, value, kind):
    [finding] = project.findings(SCRIPT % f"ctypes.pythonapi.Py_IncRef(ctypes.py_object({value}))")
    assert (finding["reachability"], finding["reference_leak"], finding["holder"]) == ("lost", True, None)
    assert counts(finding) == {kind: 1}
    assert "a reference leak in native code" in finding["text"]


def test_a_cycle_that_is_never_collected_is_no_reference_leak(project):
    [finding] = project.findings(SCRIPT % "gc.disable(); plan = Plan(); plan.own = plan")
    assert (finding["cycle"], finding["reference_leak"]) == (True, False)


def test_a_list_of_types_is_not_taken_for_an_object(project):
    [finding] = project.findings(SCRIPT % "Model.registry.append([None, None, Plan, list, Plan, Plan, int, int])")
    assert (finding["reachability"], counts(finding)) == ("reachable", {"list": 1})


def test_a_handle_or_a_variable_can_be_the_root(project):
    by_handle, by_variable = sorted(
        project.findings(
            """\
            import leakproof
            class Service:
                def __init__(self): self.log = {"errors": []}
            def main():
                seen = []
                def start() -> Service: return Service()
                def ask(service: Service) -> None: service.log["errors"].append(bytearray(100))
                def look() -> None: seen.append(bytearray(100))
                print(leakproof.search(start, ask, look, cases=0, laps=64).to_json())
            main()
            """
        ),
        key=lambda finding: finding["kind"],
    )
    assert by_handle["holder"]["expression"] == "service0.log['errors']"
    assert by_handle["headline"].endswith("kept until service0 is destroyed")
    assert (by_variable["holder"]["root"], by_variable["holder"]["expression"]) == ("the variable seen", "seen")


def test_one_helper_for_two_containers_is_two_findings(project):
    found = project.findings(
        """\
        import numpy as np, leakproof
        FIRST, SECOND = [], []
        def make(): return np.zeros(100)
        def step() -> None:
            FIRST.append(make())
            SECOND.append(make())
        print(leakproof.search(step, cases=0, laps=64).to_json())
        """
    )
    assert sorted(finding["holder"]["expression"] for finding in found) == ["__main__.FIRST", "__main__.SECOND"]


WEAK = """\
import ctypes, weakref, leakproof
class Plan: pass
ALL, KEPT = weakref.WeakSet(), []
def step() -> None:
    plan = Plan()
    ALL.add(plan)
    %s
print(leakproof.search(step, cases=0, laps=64).to_json())
"""


def test_a_weak_set_holds_nothing(project):
    [finding] = project.findings(WEAK % "KEPT.append([[[plan]]])")
    assert finding["holder"]["expression"] == "__main__.KEPT"
    assert [name.split(".")[0] for name in sorted(counts(finding))] == ["Plan", "list", "weakref"]


def test_a_reference_leak_is_one_though_a_weak_set_has_the_object(project):
    [finding] = project.findings(WEAK % "ctypes.pythonapi.Py_IncRef(ctypes.py_object(plan))")
    assert (finding["reachability"], finding["reference_leak"]) == ("lost", True)
    assert "cycle" not in finding["text"]


def test_weak_references_to_one_object_can_leak(project):
    [finding] = project.findings(WEAK % "KEPT.append(weakref.ref(Plan, print))")
    assert finding["holder"]["expression"] == "__main__.KEPT"


def test_a_kept_traceback_holds_nothing_of_leakproofs(project):
    [finding] = project.findings(
        """\
        import leakproof
        FAILURES = []
        @leakproof.may_fail
        def step() -> None:
            FAILURES.append(error := KeyError())
            raise error
        print(leakproof.search(step, cases=0, laps=64).to_json())
        """
    )
    assert finding["holder"]["expression"] == "__main__.FAILURES"
    assert counts(finding) == {"KeyError": 1, "frame": 1, "traceback": 1}


def test_deeply_nested_containers_still_die_without_recursion(project):
    [finding] = project.findings(
        """\
        import leakproof
        KEPT = []
        def step() -> None:
            nest = None
            for _ in range(0 if KEPT else 30_000):
                nest = [({0: nest}, 0.5)]
            KEPT.append(bytearray(100))
        print(leakproof.search(step, cases=0, laps=64).to_json())
        """
    )
    assert (finding["kind"], finding["holder"]["expression"]) == ("leak", "__main__.KEPT")
