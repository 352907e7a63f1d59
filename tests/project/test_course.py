"""The course notebook runs in a real kernel, and shows what its text says."""

import re
from pathlib import Path
from xml.etree import ElementTree

import nbformat
from nbclient import NotebookClient

ROOT = Path(__file__).parents[2]


def test_the_course(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    notebook = nbformat.read(ROOT / "examples/course.ipynb", 4)
    assert not any(cell.get("outputs") for cell in notebook.cells), "clear the outputs before committing"
    NotebookClient(notebook, timeout=120).execute()

    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    results = [output.data for output in outputs if "data" in output]
    printed = "".join(output.text for output in outputs if output.get("name") == "stdout")
    text = "\n".join(result["text/plain"] for result in results)
    assert "failed for 1 of 4" in printed and "4 times too large" in printed and "gradcheck passed" in text
    xor = next(line for line in text.splitlines() if line.startswith("array("))
    assert [round(float(p)) for p in xor.strip("ary([])").split(",")] == [0, 1, 1, 0]
    sigmoid, relu = map(int, re.findall(r"(\d+)% right", printed))
    assert "cost 0.0" in printed and sigmoid < 60 and relu > 85
    assert any("d_W1 = X.T @ d_Z1" in result.get("text/markdown", "") for result in results)
    pictures = [ElementTree.fromstring(result["image/svg+xml"]) for result in results if "image/svg+xml" in result]
    assert len(pictures) == 7 and sum("δ" in "".join(picture.itertext()) for picture in pictures) == 1
