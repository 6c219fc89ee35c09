"""Small kernels that take their sizes at run time, for tests of ranges."""

from tuner.definition import (
    Algorithm,
    Array,
    Buffer,
    Constant,
    Field,
    Kernel,
    Parameter,
    Plan,
    Step,
    defines,
)
from tuner.definition.shape import Range
from tuner.store.reader import Reader

# P=1 is quick for few elements and P=2 for many. P=3 is always quick, and wrong for odd sizes.
SOURCE = """
#define WORK (P == 1 && n > 100) || (P == 2 && n <= 100) ? 20000 : 0
kernel void twice(global const float* x, global float* y, int n) {
  for (int i = 0; i < (P == 3 ? n / 2 * 2 : n); i++) y[i] = 2 * x[i];
}
"""
# P=6 is slow.
ROWS_SOURCE = """
#define WORK P == 6 ? 20000 : 0
kernel void twice(global const float* x, global float* y, int m, int n, int mode) {
  const int first = get_global_id(0) * VECTOR;
  for (int row = 0; row < m; row++)
    for (int i = first; i < min(n, first + VECTOR); i++)
      y[row * n + i] = i == n - 1 && (FAULT) ? 7 : 2 * x[row * n + i];
}"""


def twice(values, source=SOURCE, rules=(), starts=lambda s, d: ()):
    def plan(c, s, device):
        args = [Buffer("x"), Buffer("y"), Constant("int32", [s.n])]
        return Plan([Step(source, "twice", args, [1], None, defines({**c}))])

    return Kernel(
        "twice",
        [Algorithm([Parameter("P", values)], plan, rules, starts=starts)],
        lambda s: {"x": Array([s.n], s.dtype), "y": Array([s.n], s.dtype, "output")},
        lambda s, given: {"y": 2.0 * given["x"]},
        fields=[Field("n")],
        run_time_sizes=["n"],
    )


def twice_by_rows(fault="0", vector=4, group=16, mode=lambda s: 0, values=(1,)):
    def plan(c, s, device):
        args = [Buffer("x"), Buffer("y"), *(Constant("int32", [v]) for v in (s.m, s.n, mode(s)))]
        source, options = ROWS_SOURCE.replace("FAULT", fault), [f"-DVECTOR={vector}", f"-DP={c.P}"]
        return Plan([Step(source, "twice", args, [(s.n + vector - 1) // vector], [group], options)])

    return Kernel(
        "twice",
        [Algorithm([Parameter("P", list(values))], plan)],
        lambda s: {"x": Array([s.m, s.n], s.dtype), "y": Array([s.m, s.n], s.dtype, "output")},
        lambda s, inputs: {"y": 2.0 * inputs["x"]},
        fields=[Field("m", 1), Field("n")],
        run_time_sizes=["m", "n"],
    )


def table(results):
    return [(*Range.of(each.record.key.shape["n"]), each.params["P"]) for each in results]


def stored(path):
    with Reader(path) as reader:
        return [record.key.shape["n"] for record in reader.records()]
