import os
import sys

# Python's objects are then on the C heap too, where they are measured.
_SETTINGS = {"PYTHONMALLOC": "malloc", "ORT_DISABLE_TELEMETRY": "1"}
if not _SETTINGS.items() <= os.environ.items():
    os.execve(sys.executable, sys.orig_argv, os.environ | _SETTINGS)
os.chdir(os.path.dirname(os.path.abspath(__file__)))
