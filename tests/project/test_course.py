"""The course notebook runs in a real kernel, and shows what its text says. Run this file to refresh its outputs."""

import os
import re
from pathlib import Path
from xml.etree import ElementTree

import nbformat
from nbclient import NotebookClient

ROOT = Path(__file__).parents[2]
COURSE = ROOT / "examples/course.ipynb"


def run():
    """The notebook with fresh outputs, less what belongs to one machine: timings, addresses and system warnings."""
    notebook = nbformat.read(COURSE, 4)
    client = NotebookClient(notebook, timeout=120, record_timing=False, coalesce_streams=True)
    client.execute(env=os.environ | {"PYTHONPATH": str(ROOT)})
    notebook.metadata.language_info = {"name": "python"}
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
    return nbformat.reads(re.sub(r" at 0x\w+", "", nbformat.writes(notebook)), 4)


def listings(notebook):
    return [cell.outputs[0].text for cell in notebook.cells if re.search(r"^show\(", cell.source, re.MULTILINE)]


def test_it_reads_without_running():
    cells = [cell for cell in nbformat.read(COURSE, 4).cells if cell.cell_type == "code"]
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    assert sum("image/svg+xml" in output.get("data", ()) for cell in cells for output in cell.outputs) == 7
    assert not re.search(r"/(home|tmp|usr|work|Users)/|site-packages", COURSE.read_text("utf-8"))


def test_the_course(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    notebook = run()
    assert len(listings(notebook)) == 6
    assert listings(nbformat.read(COURSE, 4)) == listings(notebook), "run: python tests/project/test_course.py"

    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    results = [output.data for output in outputs if "data" in output]
    printed = "".join(output.text for output in outputs if output.get("name") == "stdout")
    text = "\n".join(result["text/plain"] for result in results)
    assert "failed for 1 of 4" in printed and "4 times too large" in printed and text.count("gradcheck passed") == 2
    assert "13.0 39.0" in printed and any("<iframe" in result.get("text/html", "") for result in results)
    xor = next(line for line in text.splitlines() if line.startswith("array("))
    assert [round(float(p)) for p in xor.strip("ary([])").split(",")] == [0, 1, 1, 0]
    sigmoid, relu = map(int, re.findall(r"(\d+)% right", printed))
    assert "cost 0.0" in printed and sigmoid < 60 and relu > 85
    assert any("d_W1 = X.T @ d_Z1" in result.get("text/markdown", "") for result in results)
    pictures = [ElementTree.fromstring(result["image/svg+xml"]) for result in results if "image/svg+xml" in result]
    assert len(pictures) == 7 and sum("δ" in "".join(picture.itertext()) for picture in pictures) == 1


if __name__ == "__main__":
    nbformat.write(run(), COURSE)
