"""A small real kernel, and records of it, for the tests of the store and its readers."""

from dataclasses import replace

from tuner.definition import (
    Algorithm,
    Array,
    Buffer,
    Device,
    Field,
    Kernel,
    Parameter,
    Plan,
    Rule,
    Scalar,
    Scratch,
    Step,
    defines,
)
from tuner.store.database import Database
from tuner.store.records import Key, Record

DEVICE = Device("Acme", "Rocket 9", "R9", "AcmeCL", 8, driver="1.0")
SOURCE = """
#if MARK == 3
#error this one does not build
#endif
kernel void spread(global const float* x, int at, global float* t) {
    t[get_global_id(0)] = 2 * x[at + get_global_id(0)];
}
kernel void mirror(global const float* t, global float* y, int at) {
    y[at + get_global_id(0)] = t[N - 1 - get_global_id(0)] + MARK;
}
"""


def mirror_kernel(source=SOURCE, **changes):
    """y = 2 * reversed(x) + MARK, so that an answer shows which parameters ran."""

    def plan(config, shape, device):
        options, scratch = defines({**config, "N": shape.n}), Scratch("t", 4 * shape.n)
        steps = {
            "spread": [Buffer("x"), Scalar("x_offset"), scratch],
            "mirror": [scratch, Buffer("y"), Scalar("y_offset")],
        }
        return Plan([Step(source, e, args, (shape.n,), None, options) for e, args in steps.items()])

    algorithm = Algorithm(
        [Parameter("MARK", [0, 1, 2, 3])], plan, [Rule("small", lambda c, s, d: s.n >= c.MARK)]
    )
    kernel = Kernel(
        "mirror",
        [algorithm],
        lambda s: {"x": Array((s.n,), s.dtype), "y": Array((s.n,), s.dtype, "output")},
        fields=[
            Field("n"),
            Field("pad_h", 0, 0, group="pad"),
            Field("pad_w", 0, 0, group="pad"),
            Field("mode", "plain", choices=("plain", "fancy")),
        ],
        default_shapes=lambda device: [{"n": 8}],
    )
    return replace(kernel, **changes)


KERNEL = mirror_kernel()


def make_record(mark=1, device=DEVICE, time_ms=0.5, kernel=KERNEL, **fields):
    shape = kernel.shape({"n": 8, **fields})
    plan = kernel.plan({"MARK": mark}, shape, device)
    return Record(
        Key(kernel.name, "fp32", shape.canonical, device),
        params={"MARK": mark},
        plan=plan,
        plan_hash=plan.hash,
        time_ms=time_ms,
        time_ci_ms=(time_ms * 0.9, time_ms * 1.1),
        default_time_ms=None,
        samples_ms=(time_ms, time_ms / 3),
        timing_method="event",
        error=1e-7,
        reference="host",
        flops=shape.n << 32,
        bytes=8 * shape.n,
        trials_seen=3,
        created_at="2026-01-31T12:00:00Z",
    )


def store(path, *records, location=""):
    with Database(path) as database:
        for record in records:
            trial_store = database.trial_store(record.key, KERNEL.fields, location)
            assert trial_store.save(record, trial_store.record())
    return path


def comparable(record):
    """Plans compare by identity, so they are replaced by their content."""
    return replace(record, plan=(record.plan.to_json(), record.plan.sources))
