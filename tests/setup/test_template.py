import pytest

from bocli.config.load import load_config
from bocli.errors import InputError
from bocli.setup import template
from bocli.setup.template import TextFile


def filled(folder, content):
    (folder / "source").write_bytes(content)
    file = TextFile(folder / "source", load_config({"parameters": {"x": {"min": 0, "max": 9}}}).problem)
    file.fill(folder / "target", {"x": 2.5})
    return [each.line for each in file.placeholders()], (folder / "target").read_bytes()


@pytest.mark.parametrize("size", range(1, 12))
def test_where_the_pieces_are_cut_changes_nothing(tmp_path, monkeypatch, size):
    monkeypatch.setattr(template, "_PIECE", size)
    lines, text = filled(tmp_path, b"a {{x}} ${{ $b }}\r\n\xe9\n\nlong line {{2 * x:.2f}}{{x}}")
    assert (lines, text) == ([1, 4, 4], b"a 2.5 ${{ $b }}\r\n\xe9\n\nlong line 5.002.5")


@pytest.mark.parametrize(("mark", "codec"), [(b"\xff\xfe", "utf-16-le"), (b"\xfe\xff", "utf-16-be")])
def test_a_utf16_file_is_filled_and_stays_utf16(tmp_path, mark, codec):
    assert filled(tmp_path, mark + "µ = {{x}}\r\n".encode(codec))[1] == mark + "µ = 2.5\r\n".encode(codec)


def test_a_malformed_placeholder_has_its_line_in_the_whole_file(tmp_path, monkeypatch):
    monkeypatch.setattr(template, "_PIECE", 8)
    with pytest.raises(InputError, match="source:41:"):
        filled(tmp_path, b"line\n" * 40 + b"{{x +}}\n")
