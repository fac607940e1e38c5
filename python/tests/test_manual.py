"""Runs the examples in the manual. Each is a test file, whose first line may say that it fails."""

import re
import shutil
from importlib.util import find_spec
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
EXAMPLES = {
    f"{page}-{number}": code
    for page in ["README.md", "docs/python.md"]
    for number, code in enumerate(re.findall(r"^```python\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S))
}


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_ends_as_it_says(project, name):
    code = EXAMPLES[name]
    if "onnxruntime" in code and not find_spec("onnxruntime"):
        pytest.skip("it needs onnxruntime")
    shutil.copy(ROOT / "models/mlp.onnx", project.folder)
    project.write("test_leaks.py", code)
    status, output = project.python(
        "-m", "pytest", env={"ORT_DISABLE_TELEMETRY": "1", "LEAKPROOF_CASES": "16", "LEAKPROOF_LAPS": "512"}
    )
    fails = "fails" in code.splitlines()[0]
    assert (status, "leakproof: findings" in output) == (fails, fails)
