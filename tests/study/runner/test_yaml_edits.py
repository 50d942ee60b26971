"""Editing our entries in a YAML file of the user's."""

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from coterie.study.runner.yaml_edits import edited_yaml, replace_file

NAMES = st.sampled_from("abcde")
VALUES = st.recursive(
    st.none() | st.integers(0, 2) | st.sampled_from(["#x", "two\nlines", "é: 1"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner, max_size=3),
    max_leaves=8,
)
CONTENT = st.dictionaries(NAMES, VALUES, min_size=1)


@pytest.fixture(scope="module")
def edited(tmp_path_factory):
    path = tmp_path_factory.mktemp("yaml") / "params.yaml"

    def edit(text, wanted):
        path.write_bytes(text.encode())
        return (edited_yaml(path, wanted) or text.encode()).decode()

    return edit


@given(CONTENT, CONTENT, st.sampled_from([2, 4]), st.sampled_from([False, None, True]))
def test_any_content_can_become_any_other(edited, before, after, indent, in_brackets):
    text = yaml.safe_dump(before, indent=indent, default_flow_style=in_brackets)
    assert yaml.safe_load(edited(text, after)) == after


@pytest.mark.parametrize(
    ("before", "wanted", "after"),
    [
        ("a: 1  # lucky\n", {"a": 2}, "a: 2  # lucky\n"),
        ("a:\nb: 1", {"a": 2, "b": 1}, "a: 2\nb: 1\n"),
        ("a: [1]\n\n# on b\nb: 1\n", {"b": 1}, "\n# on b\nb: 1\n"),
        ("a:\n- 1\n# on b\nb: 0x1\n", {"a": [2], "b": 1}, "a:\n  - 2\n# on b\nb: 0x1\n"),
        ("s:\n    a: 1\n# end\n", {"s": {"a": 1, "b": 2}}, "s:\n    a: 1\n    b: 2\n# end\n"),
        ("a: |\n  x\n  # y\n", {"a": "x\n# y\n", "b": 1}, "a: |\n  x\n  # y\nb: 1\n"),
        ("\ufeffa: 1\r\n", {"a": 1, "b": 2}, "\ufeffa: 1\r\nb: 2\r\n"),
        ("---\na: &x [1]\nb: *x\n", {"a": [1], "b": [1], "c": 2}, "---\na: &x [1]\nb: *x\nc: 2\n"),
        ("2024: x\n", {2024: "x", "c": 2}, "2024: x\nc: 2\n"),
        ("# only words", {"a": 1}, "# only words\na: 1\n"),
        ("# words\n{}\n", {"a": 1}, "# words\na: 1\n"),
        ("---\n", {"a": 1}, "---\na: 1\n"),
    ],
)
def test_only_the_lines_that_must_change_do(edited, before, wanted, after):
    assert edited(before, wanted) == after


def test_an_edit_that_would_reach_the_users_entries_is_refused(edited):
    with pytest.raises(ValueError, match="anchors"):
        edited("ours: &x\n  a: 1\ntheirs: *x\n", {"ours": {"a": 2}, "theirs": {"a": 1}})


def test_a_replaced_file_keeps_its_link_and_its_permissions(tmp_path):
    real, link = tmp_path / "real", tmp_path / "link"
    real.touch(0o600)
    link.symlink_to(real)
    replace_file(link, b"new")
    assert (real.read_bytes(), real.stat().st_mode & 0o777) == (b"new", 0o600)
