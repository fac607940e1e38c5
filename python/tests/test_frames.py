"""Stacks have Python's frames among the native ones."""

import subprocess

import pytest


def places(stack):
    return [(frame["function"], frame["file"], frame["line"]) for frame in stack]


def test_two_leaks_in_one_operation_are_two_findings_each_with_its_line(project):
    found = project.findings(
        """\
        import leakproof
        FIRST, SECOND = [], []

        def remember():
            FIRST.append([bytearray(100)])

        def step() -> None:
            remember()
            SECOND.append([bytearray(100)])

        print(leakproof.search(step, cases=0, laps=256).to_json())
        """,
    )
    assert sorted(places(finding["frames"]) for finding in found) == [
        [("remember", "script.py", 5), ("step", "script.py", 8)],
        [("step", "script.py", 9)],
    ]
    assert [finding["resource"] for finding in found] == ["python-heap"] * 2


@pytest.fixture
def library(project):
    project.write(
        "engine.c",
        """\
        #include <stdlib.h>
        void *volatile last;
        void lose(void) { last = malloc(300); last = 0; }
        void each(void (*visit)(void)) { visit(); last = 0; }
        """,
    )
    subprocess.run(["cc", "-g", "-shared", "-fPIC", "engine.c", "-o", "engine.so"], cwd=project.folder, check=True)


def test_native_and_python_frames_are_in_call_order(project, library):
    [finding] = project.findings(
        """\
        import ctypes, leakproof
        engine = ctypes.CDLL("./engine.so")

        def inner():
            engine.lose()

        @ctypes.CFUNCTYPE(None)
        def visit():
            list(inner() for _ in range(1))

        def step() -> None:
            engine.each(visit)

        print(leakproof.search(step, cases=0).to_json())
        """,
    )
    lines = [(function, line) for function, _, line in places(finding["frames"])]
    assert lines == [("lose", 3), ("inner", 5), ("<genexpr>", 9), ("visit", 9), ("each", 4), ("step", 12)]
    assert (finding["resource"], finding["per_lap"]) == ("c-heap", 300)


@pytest.mark.parametrize("name", ["größe", "张量", "𠮷"])
def test_names_in_any_script_are_read(project, name):
    text = f"""\
        import leakproof
        KEPT = []
        def {name}():
            KEPT.append(bytearray(100))
        def step() -> None:
            {name}()
        print(leakproof.search(step, cases=0, laps=64).to_json())
        """
    [finding] = project.findings(text, f"{name}.py")
    assert places(finding["frames"])[0] == (name, f"{name}.py", 4)


def test_the_users_line_is_shown_under_any_depth_of_a_librarys(project):
    project.write(
        "site-packages/deep.py",
        """\
        KEPT = []
        def down(depth):
            down(depth - 1) if depth else KEPT.append(bytearray(100))
        """,
    )
    [finding] = project.findings(
        """\
        import sys, leakproof
        sys.path.append(sys.path[0] + "/site-packages")
        import deep
        def step() -> None:
            deep.down(30)
        print(leakproof.search(step, cases=0, laps=64).to_json())
        """,
    )
    assert "down   site-packages/deep.py:3\n    (20 frames between)\n    step   script.py:5\n" in finding[
        "text"
    ].replace("\n  ", "\n")


def test_a_thread_of_the_subjects_has_frames_too(project):
    [finding] = project.findings(
        """\
        import threading, leakproof
        KEPT = []
        def work():
            KEPT.append(bytearray(100))
        def step() -> None:
            thread = threading.Thread(target=work)
            thread.start()
            thread.join()
        print(leakproof.search(step, cases=0, laps=256).to_json())
        """,
    )
    assert places(finding["frames"])[0] == ("work", "script.py", 4)
