import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

COMMAND = Path(sys.executable).with_name("leakproof")


class Project:
    """A folder of a user's, in which programs are run as that user would run them."""

    def __init__(self, folder):
        self.folder = folder

    def write(self, name, text):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(textwrap.dedent(text))

    def run(self, *words, env=None, input=""):
        done = subprocess.run(
            words,
            cwd=self.folder,
            env=os.environ | (env or {}),
            input=input,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        print(done.stdout)
        return done.returncode, done.stdout

    def python(self, *words, **options):
        return self.run(sys.executable, *words, **options)

    def script(self, text, *flags, **options):
        self.write("script.py", text)
        return self.python(*flags, "script.py", **options)

    def findings(self, text, name="script.py"):
        """The findings of a script that prints a report as JSON."""
        self.write(name, text)
        status, output = self.python(name)
        assert status == 0
        return json.loads(output[output.index("{\n") :])["findings"]

    def command(self, *words):
        return self.run(COMMAND, *words)


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)
