from tsadaemon.files import write_atomically


def test_a_replaced_file_keeps_its_permissions(tmp_path):
    (path := tmp_path / "private.csv").touch(0o600)
    with write_atomically(path) as file:
        file.write(b"new")
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (b"new", 0o600)
