"""The examples of docs/guide.md and the README run as they are written."""

import re

from helpers import ROOT, sh


def test_the_guide(tmp_path):
    blocks = re.findall(
        r"```(python|sh)\n(.*?)```", (ROOT / "docs/guide.md").read_text(), re.DOTALL
    )
    script, printed = "", ""
    for language, code in blocks:
        if language == "python":
            script += code  # later examples build on earlier ones
            (tmp_path / "example.py").write_text(script)
        printed += sh("python example.py" if language == "python" else code, tmp_path)
    assert "Best on validation" in printed
    assert "Chosen (*)" in printed
    assert (tmp_path / "predicted.csv").read_text().startswith("label,")
    scores = [float(score) for score in re.findall(r"accuracy: (\S+)", printed)]
    assert len(scores) >= 2
    assert min(scores) > 0.9


def test_the_readme(tmp_path):
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    (tmp_path / "example.py").write_text(code)
    members, accuracy = sh("python example.py", tmp_path).split()
    assert int(members) <= 10
    assert float(accuracy) > 0.9
