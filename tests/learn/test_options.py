import pytest

from tsadaemon.cli.training import parse_load_level, read_pmus
from tsadaemon.errors import InputError


@pytest.mark.parametrize(
    "text",
    [
        "3\n16\n",
        "\ufeff3\r\n\r\n16",
        'Our PMUs\nMay 2027\nbus,name\n3.0,North 2\n16,"East, old"\n',
        "Bus number\n3;\n16;\n",
        "PMUs in 2027\nBUS3\nbus 16 # new\n",
        '"3",\n 16\t\n,\n',
    ],
)
def test_a_list_of_pmus_reads_the_same_however_it_was_saved(tmp_path, text):
    (tmp_path / "pmus.txt").write_bytes(text.encode())
    assert read_pmus(tmp_path / "pmus.txt") == [3, 16]


@pytest.mark.parametrize(
    "content",
    [
        b"bus\nn/a\n3",
        b"#REF!\n3",
        b"3\n#N/A",
        b"BUS3,BUS16",
        b"1,004",
        b"No,Name,Bus\n1,North,3\n2,East,16",
        b"1;North;3;in service",
        b"",
        b"3, 16\n17",
        b"3\nNorth\n",
        b"3.5\n",
        "3\n16".encode("utf-16"),
        bytes(2**20),
    ],
    ids=len,
)
def test_a_doubtful_list_of_pmus_is_refused(tmp_path, content):
    (tmp_path / "pmus.txt").write_bytes(content)
    with pytest.raises(InputError, match=r"pmus\.txt"):
        read_pmus(tmp_path / "pmus.txt")


def test_load_levels_are_shares_or_percentages():
    assert {parse_load_level(text) for text in ("1.25:1.3", "125:130", "125%:130%")} == {(1.25, 1.3)}
    for text in ("1.3:1.25", "1.25", "a:b", "nan:1", "0.7:75", "-1:1"):
        with pytest.raises(InputError, match="--load-level"):
            parse_load_level(text)
