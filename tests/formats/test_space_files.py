import pytest

from tuner.errors import InputError
from tuner.formats.tables.spaces import read_space

CLEAN = "tile,mode,time_ms,status\n16,rows,1.5,ok\n32,rows,,compile_error\n32,cols,0.25,ok\n"
ROWS = [
    ({"tile": 16, "mode": "rows"}, 1.5, "ok"),
    ({"tile": 32, "mode": "rows"}, None, "build_error"),
    ({"tile": 32, "mode": "cols"}, 0.25, "ok"),
]


def read(tmp_path, content):
    path = tmp_path / "space.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_space(path)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.upper(),
        CLEAN.encode("utf-16"),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";").replace(".", ","),
        "My runs\n\n" + CLEAN + ",,,\n",
        CLEAN + CLEAN,
        CLEAN.replace("16,", "16.0,").replace("32,", "3.2E+01,").replace(",,", ",NaN,"),
    ],
)
def test_a_space_reads_alike_however_it_was_saved(tmp_path, content):
    recording = read(tmp_path, content)
    assert (recording.rows, recording.optimum_ms) == (ROWS, 0.25)


def test_a_failure_is_never_the_optimum_and_repeats_take_their_median(tmp_path):
    text = "a,time_ms,status\n1,0.1,wrong\n2,2,\n2,9,\n2,3,\n3,,\n"
    assert [row[1] for row in read(tmp_path, text).rows] == [None, 3, None]


def test_a_value_named_sum_is_no_total(tmp_path):
    recording = read(tmp_path, "op,time_ms\nsum,1\nmax,2\nTotal,3\n")
    assert [row[0]["op"] for row in recording.rows] == ["sum", "max"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no header row"),
        ("a,time,status\n1,2,ok", "no column time_ms"),
        ("time_ms,status\n2,ok", "0 parameters"),
        ("a,time_ms\n", "no configuration with a time"),
        ("a,time_ms\n1,0", "line 2: time_ms=0 is not a number above 0"),
        ("a,time_ms\n1,fast", "time_ms=fast"),
        ("a,time_ms,status\n1,,ok", "not a number above 0"),
        ("a,time_ms,status\n1,2,okay", "unknown status 'okay'"),
        ("a,b,time_ms\n1,,2", "'b' has no value"),
        ('a,time_ms\n1,"1,234"', "two readings"),
        pytest.param("a,time_ms\n" + "1,2\n" * (1 << 22), "limit of 16 MB", id="large"),
    ],
)
def test_a_bad_space_is_refused_with_its_cause(tmp_path, content, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, content)
