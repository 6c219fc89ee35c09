import pytest
from support.stored_samples import KERNEL

from tuner import InputError
from tuner.formats.tables.shapes import read_shapes

CLEAN = "name,n,pad,weight\nfirst,16,1,0.5\nsecond,9,,\n"


def read(tmp_path, content):
    path = tmp_path / "shapes.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return [(e.name, e.shape.canonical, e.weight) for e in read_shapes(path, KERNEL, "fp32")]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        "sep=;\n" + CLEAN.replace(",", ";").replace(".", ","),
        "Layers of n,,,\n\n" + CLEAN.replace("\n", "\n,,,\n") + "# done\nTotal,25,1,1.5\n",
        ' Name , N , PAD , Weight,\n"first", 16.0, 1, 50%,\n second ,9,0,1,\n',
        ",name,n,pad,weight,notes\n0,first,1.6E+01,1,.5,big\n1,second,9,0,1\n",
        CLEAN.replace("second", "name,n,pad,weight\nsecond"),
    ],
)
def test_files_as_people_save_them(tmp_path, content):
    assert read(tmp_path, content) == [("first", {"n": 16, "pad": 1}, 0.5), ("second", {"n": 9}, 1)]


def test_name_and_weight_are_optional(tmp_path):
    assert read(tmp_path, "n\n4") == [("", {"n": 4}, 1)]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("title\nn,padd\n1,1\n", "line 2: unknown column 'padd' .did you mean pad"),
        ("n,n\n1,2\n", "line 1: the column n appears twice"),
        ('name,n\n"a\nb",1\n\nc,x\n', "line 5: n=x"),
        ("n,pad\n1,1\n2\n", "line 3: the row has 1 of"),
        ("n,pad\n1,024,1\n", "line 2: '1' is in a column with no name"),
        ("n\n1.02E+03\n", "line 2: n=1.02E"),
        ("n,weight\n1,nan\n", "line 2: weight=nan"),
        ("n;weight\n1;1,000\n", "line 2: weight=1,000 has two readings"),
        ("n,pad\n", "lists no shape"),
        ("8,1\n", "no header row"),
        (b"PK\3\4", "workbook"),
        pytest.param("n\n" + "1\n" * 600_000, "over the limit", id="huge"),
    ],
)
def test_errors_name_the_line_and_the_cause(tmp_path, content, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, content)
