"""Scripts and logs that are not plain UTF-8."""

import pytest

SCRIPT = "from mindspore import ops\n\nops.ones((2, 3)) + ops.ones(4)  # {}\n"
LOG = """Traceback (most recent call last):
  File "net.py", line 3, in main
    step()
RuntimeError: {}
"""


def check(fgc, *words):
    return fgc.diagnostics("check", *words, status=1)


# Statistics alone take most comments this short for Latin-1.
@pytest.mark.parametrize("comment", ["层", "卷积", "全连接层", "第一层卷积的输出通道数必须是三十二"])
def test_one_comment_in_gbk(comment, fgc):
    printed = fgc("check", fgc.write("net.py", SCRIPT.format(comment).encode("gbk")), status=1)
    assert f"# {comment}\n" in printed
    assert "--encoding" not in printed


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("start", ["", "\n", "\ufeff"], ids=["plain", "blank", "bom"])
def test_utf_16(start, encoding, fgc):
    (error,) = check(fgc, fgc.write("run.log", (start + LOG.format("上一层 failed")).encode(encoding)))
    assert error["message"] == "RuntimeError: 上一层 failed"


@pytest.mark.parametrize(
    ("heading", "encoding", "comment"),
    [
        ("# -*- coding: latin-1 -*-\n", "latin-1", "année"),  # These bytes are valid GBK too.
        ("#!/usr/bin/env python\r\n# vim: set fileencoding=euc_kr :\r\n", "euc-kr", "합성곱"),
        ("# coding: utf-8\n", "gbk", "卷积"),
        ("# coding: gbk\n", "utf-8", "卷积"),
    ],
    ids=["latin-1", "second-line", "saved-as-gbk", "saved-as-utf-8"],
)
def test_a_declaration(heading, encoding, comment, fgc):
    script = fgc.write("net.py", (heading + SCRIPT.format(comment)).encode(encoding))
    assert f"# {comment}\n" in fgc("check", script, status=1)


@pytest.mark.parametrize(("name", "text", "line"), [("net.py", SCRIPT, 3), ("run.log", LOG, 4)], ids=["script", "log"])
def test_an_encoding_that_cannot_be_told_is_asked_for(name, text, line, fgc):
    fgc.write(name, text.format("café au lait").encode("latin-1"))
    error, note = check(fgc, name)
    assert error["severity"] == "error"
    assert (note["name"], note["file"]) == ("partial-evidence", name)
    assert f"cannot tell the encoding of line {line}" in note["message"]
    assert "--encoding" in note["help"]

    printed = fgc("check", name, "--encoding", "latin-1", status=1)
    assert "café au lait" in printed
    assert "note[" not in printed
    fgc.write("fgc.toml", b'\xef\xbb\xbf[check]\r\nencoding = "latin-1"\r\n')
    assert fgc("check", name, status=1) == printed
    assert f"line {line} is not valid `gbk`" in fgc("check", name, "--encoding", "gbk", status=1)


def test_utf_16_that_does_not_show_itself_is_asked_for(fgc):
    fgc.write("run.log", ("训练" * 20 + "\n" + LOG.format("failed")).encode("utf-16-le"))
    assert "--encoding" in fgc("check", "run.log", status=2)
    assert check(fgc, "run.log", "--encoding", "utf-16le")[0]["message"] == "RuntimeError: failed"


def test_an_unknown_encoding(fgc):
    fgc.write("net.py", ("# coding: martian\n" + SCRIPT.format("é")).encode("latin-1"))
    assert "`martian`, an encoding that fgc does not know" in check(fgc, "net.py")[1]["message"]
    assert fgc.error("check", "net.py", "--encoding", "martian", status=2)["name"] == "wrong-usage"


@pytest.mark.parametrize(("text", "columns"), [("卷积", 4), ("e\u0301", 1), ("→", 1), ("ｶ", 1), ("😀", 2)])
def test_marks_lie_under_their_code(text, columns, fgc):
    script = fgc.write("net.py", f'print("{text}", missing)\n'.encode())
    (marks,) = (line for line in fgc("check", script, status=1).splitlines() if "^" in line)
    assert marks.split("| ")[1] == " " * (len('print("", ') + columns) + "^" * len("missing")


def test_a_stray_nul_does_not_make_a_log_binary(fgc):
    assert (
        check(fgc, fgc.write("run.log", "epoch 1\0\n" + LOG.format("failed")))[0]["message"] == "RuntimeError: failed"
    )


def test_settings_may_be_saved_as_powershell_saves_them(fgc):
    fgc.write("fgc.toml", '[check]\r\nencoding = "no-such-encoding"\r\n'.encode("utf-16"))
    assert "no-such-encoding" in fgc("check", fgc.write("net.py", "x = 1\n"), status=2)
