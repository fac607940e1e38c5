"""How workers are started and ended, and where they cannot be."""

import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

import leakproof

LEAKS = """
import leakproof
kept = []
leakproof.assert_no_leaks(lambda: [], laps=64)
leakproof.assert_no_leaks(lambda: kept.append(object()), laps=64, save=False)
"""
FOUND = "AssertionError: leakproof: findings: 1"


def test_importing_changes_nothing(project):
    script = """
        import gc, os, signal, sys
        def state():
            libraries = {line.split()[-1] for line in open("/proc/self/maps") if "leakproof" in line and "/lib" in line}
            return (
                dict(os.environ), sys.path[:], sys.meta_path[:], gc.isenabled(), gc.get_freeze_count(),
                os.listdir("/proc/self/fd"), os.listdir("/proc/self/task"), signal.getsignal(signal.SIGINT),
                {name for name in libraries if name.endswith("libleakproof.so")},
                {"ctypes", "inspect", "json"} & sys.modules.keys(),
            )
        before = state()
        import leakproof
        assert state() == before, state()
    """
    assert project.script(script) == (0, "")


def test_a_check_leaves_its_parent_as_it_was():
    before = dict(os.environ), threading.enumerate(), signal.getsignal(signal.SIGINT)
    leakproof.assert_no_leaks(lambda: None, laps=16)
    assert (dict(os.environ), threading.enumerate(), signal.getsignal(signal.SIGINT)) == before


def test_a_module_a_command_and_a_script_that_moves(project):
    project.write("app/moves.py", "import os\nos.chdir('app')\n" + LEAKS)
    project.write("app/plain.py", LEAKS)
    for words in [["app/moves.py"], ["-m", "app.plain"], ["-c", LEAKS]]:
        assert FOUND in project.python(*words)[1]


def test_a_check_on_another_thread(project):
    script = """
        import threading, leakproof
        def run() -> None: ...
        thread = threading.Thread(target=lambda: print(leakproof.search(run, laps=16, cases=0).outcome))
        thread.start()
        thread.join()
    """
    assert project.script(script) == (0, "clean\n")


def test_paths_with_spaces(project):
    shutil.copytree(Path(leakproof.__file__).parent, project.folder / "my env/leakproof")
    project.write("my code/a script.py", "import leakproof\nprint(leakproof.__file__)\n" + LEAKS)
    output = project.python("my code/a script.py", env={"PYTHONPATH": str(project.folder / "my env")})[1]
    assert "my env/leakproof" in output
    assert FOUND in output
    assert "leakproof::meter" not in output


@pytest.mark.parametrize("preload", [None, "libm.so.6"])
def test_a_workers_children_get_the_users_own_preload(project, preload):
    script = f"""
        import os, subprocess, leakproof
        def run() -> None:
            maps = subprocess.check_output(["cat", "/proc/self/maps"], text=True)
            assert "libleakproof" not in maps and os.environ.get("LD_PRELOAD") == {preload!r}
        leakproof.check(run, laps=16, cases=0)
    """
    assert project.script(script, env={"LD_PRELOAD": preload} if preload else {})[0] == 0


@pytest.mark.skipif(not shutil.which("cc"), reason="it needs a C compiler")
def test_a_thread_may_allocate_after_many_libraries_with_thread_locals_were_opened(project):
    project.write("local.c", "__thread int count; int next(void) { return count++; }")
    assert project.run("cc", "-shared", "-fPIC", "local.c", "-o", "local.so")[0] == 0
    # Since glibc 2.39, the thread's next use of `__tls_get_addr` calls `malloc` for a larger table.
    script = """
        import ctypes, shutil, tempfile, functools, leakproof
        from concurrent.futures import ThreadPoolExecutor
        @functools.cache
        def open_all() -> None:
            with ThreadPoolExecutor(1) as pool, tempfile.TemporaryDirectory() as folder:
                pool.submit(int).result()
                for number in range(40):
                    ctypes.CDLL(shutil.copy("local.so", f"{folder}/{number}.so")).next()
                pool.submit(bytes, 600).result()
        leakproof.check(open_all, laps=16, cases=0)
    """
    assert project.script(script) == (0, "")


def test_the_program_is_started_once_unless_it_cannot_fork(project):
    script = """
        import logging, threading, numpy, leakproof
        logging.basicConfig(filename="log")
        logging.error("started")
        %s
        def run(flag: bool) -> None: ...
        leakproof.check(run, laps=16, cases=0)
    """
    assert project.script(script % "pass") == (0, "")
    assert (project.folder / "log").read_text().count("started") == 2
    thread = "threading.Thread(target=threading.Event().wait, daemon=True).start()"
    for line, cause in [(thread, "left a thread running"), ("file = open(__file__)", "script.py open")]:
        status, output = project.script(script % line)
        assert status == 0
        assert f"{cause}, so the program was started anew for each run" in output


def test_what_cannot_be_run_again_is_refused(project):
    notebook = "import builtins\nbuiltins.__IPYTHON__ = True\n" + LEAKS
    for _, output in [project.python(input=LEAKS), project.python("-i", input=LEAKS), project.script(notebook)]:
        assert "put the operations in a file" in output


def test_an_interpreter_that_hides_its_objects_is_refused(project):
    output = project.script(LEAKS, "-I")[1]
    assert "leakproof: error: script.py: " in output
    assert "run it without those flags" in output
    free_threaded = "import sysconfig\nsysconfig.get_config_vars()['Py_GIL_DISABLED'] = 1\n" + LEAKS
    assert "not free-threaded" in project.script(free_threaded)[1]


def test_a_worker_that_does_not_come_to_the_check_says_why(project):
    output = project.script("import os\nos.mkdir('once')\n" + LEAKS)[1]
    assert "no worker answered" in output
    assert "FileExistsError" in output


def processes_in(folder):
    def is_there(process):
        try:
            return (process / "cwd").readlink() == folder
        except OSError:
            return False

    return [process.name for process in Path("/proc").glob("[0-9]*") if is_there(process)]


@pytest.mark.parametrize("when", ["in a call", "in the import"])
def test_ctrl_c_is_a_keyboard_interrupt_and_leaves_no_process(project, when):
    script = f"""
        import os, signal, subprocess, sys, leakproof
        signal.signal(signal.SIGINT, signal.default_int_handler)
        def wait() -> None:
            subprocess.run("touch waiting; exec sleep 1000", shell=True)
        if {when == "in the import"} and "LEAKPROOF_WORKER" in os.environ:
            wait()
        try:
            leakproof.check(wait, call_timeout=1000, deadline=1000)
        except KeyboardInterrupt:
            print("interrupted", flush=True)
            sys.stdin.read()
    """
    project.write("script.py", script)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "script.py"], cwd=project.folder, **pipes) as parent:
        while not (project.folder / "waiting").exists() and parent.poll() is None:
            time.sleep(0.01)
        parent.send_signal(signal.SIGINT)
        assert parent.stdout.readline() == "interrupted\n"
        assert processes_in(project.folder) == [str(parent.pid)]
