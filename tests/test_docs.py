"""The examples of the guide and the README run as they are written."""

import json
import re

from helpers import ROOT, sh

# One process for all, since later examples build on earlier ones.
RUNNER = """
import json, subprocess
for language, code in json.load(open("blocks.json")):
    exec(code) if language == "python" else subprocess.run(["bash", "-ec", code], check=True)
"""


def test_the_guide(tmp_path):
    blocks = re.findall(r"```(python|sh)\n(.*?)```", (ROOT / "docs/guide.md").read_text(), re.S)
    (tmp_path / "blocks.json").write_text(json.dumps(blocks))
    (tmp_path / "example.py").write_text(RUNNER)
    printed = sh("python example.py", tmp_path)
    assert "The model of main is better" in printed
    assert "Chosen: " in printed
    assert (tmp_path / "predicted.csv").read_text().startswith("customer_id,label,")
    assert len((tmp_path / "submission.csv").read_text().splitlines()) == 498
    scores = [float(score) for score in re.findall(r"accuracy: (\d\S+)", printed)]
    assert len(scores) == 5
    assert min(scores) > 0.9


def test_the_readme(tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.S)
    (code,) = (block for block in blocks if "load_digits" in block)
    (tmp_path / "example.py").write_text(code)
    members, accuracy = sh("python example.py", tmp_path).split()
    assert int(members) <= 10
    assert float(accuracy) > 0.9


def test_links_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for target, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text()):
            path = page.parent / target if target else page
            assert path.exists(), f"{page.name}: {target}"
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.M) if anchor else []
            assert not anchor or anchor in [each.lower().replace(" ", "-") for each in headings]
