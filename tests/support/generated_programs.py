"""Seeded small programs for tests/recording/host.cpp: a kernel, and the launches of one run.

No kernel has a race, whichever of its buffers are the same: an item reads `a` and writes `out`
only at its own place, and `b` is never written.
"""

import random
from dataclasses import dataclass

MANNERS = ("plain", "callback", "gated", "threads", "binary")
MEMORIES = ("apart", "in_place", "same_inputs", "overlapping")
_GUARDS = (
    "if (x >= width || y >= height) return;\n{}",
    "if (x < width && y < height) {{\n{}\n}}",
    "if (x < width) {{ if (y < height) {{\n{}\n}} }}",
)
_PARTS = (
    "for (int k = 0; k < taps; k++) out[at] += b[(at + k) % cells];",
    "for (int k = 0; k < width; k += 3) sum += b[y * width + k];",
    "int j; for (j = 0; j <= x % 5; ++j) sum = sum + b[j * width + x]; sum += j;",
    "for (int k = 0; k < taps; k++) { if (b[at + k] > 1) break; sum += 1; }",
    "for (int k = -taps; k <= taps; k++) { if (k == step) continue; sum -= b[abs(k) + y]; }",
    "for (int p = 0; p < 3; p++) for (int q = p; q < taps; q++) sum += b[p * width + q + x];",
    "int left = (x ^ y) & 7; while (left > 0) { sum += b[left]; left--; }",
    "if (y & 1) { for (int k = 0; k < taps; k++) sum += b[k + x]; } else sum = -sum;",
    "out[at] = sum; sum += a[at];",
    "sum += b[mad24(y, width, (x + step) % width)];",
    "sum += get_global_size(0) + 3 * get_global_size(1) + 5 * get_global_size(2);",
    "sum += get_global_offset(0) + 7 * get_global_offset(1);",
    "if (b[at] < 0) sum = (real)(int)(100.0f / (taps + 1));",
    "sum = (real)(SCALED(sum));",
    "real few[4] = {0}; for (int k = 0; k < 4; k++) few[k] = b[at + k]; sum += few[step & 3];",
    "sum += other(b, taps);",
    "sum += get_local_id(0) * (get_local_size(0) == 8);",
)


@dataclass
class Program:
    seed: int

    def __post_init__(self):
        rng = random.Random(self.seed)
        self.file, self.is_float = f"program{self.seed}.cl", rng.random() < 0.4
        self.axes = rng.choice((1, 2, 2, 2, 3))
        self.has_group, self.has_offset = rng.random() < 0.6, rng.random() < 0.3
        self.width, self.height = rng.randrange(20, 90), rng.randrange(10, 40)
        self.taps, self.memory = rng.randrange(6), rng.choice(MEMORIES[:3])
        # Without a given group, the driver's choice would decide what the last part adds.
        parts = rng.sample(_PARTS if self.has_group else _PARTS[:-1], rng.randrange(1, 5))
        position = rng.choice(("get_global_id(0)",) * 4 + ("column()",))
        body = "\n".join(
            (
                "const int cells = width * height, at = (z * height + y) * width + x;",
                "real sum = a[at];",
                *(f"{{ {part} }}" if rng.random() < 0.3 else part for part in parts),
                "out[at] += sum + step;",
            )
        )
        self.source = f"""// program {self.seed}
typedef {"float" if self.is_float else "int"} real;
#define SCALED(v) (v) * gain
int column(void) {{ return get_global_id(0); }}
real other(global const real* from, int n) {{ return from[n % 3]; }}
kernel void unused(global int* y) {{
#pragma unroll
  for (int i = 0; i < 2; i++) y[get_global_id(0)] += i;
}}
kernel void generated(global const real* a, global const real* b, global real* out,
                      int width, int height, int taps, int step, float gain) {{
const int x = {position}, y = get_global_id(1), z = get_global_id(2);
{rng.choice(_GUARDS).format(body)}
}}
"""

    def recorded(self):
        """The line of the run that is recorded."""
        return self._line(
            random.Random(0), self.width, self.height, self.taps, "plain", self.memory
        )

    def unrecorded(self, count):
        """Lines with other data, and mostly with other sizes, scalars, offsets and aliases."""
        rng = random.Random(self.seed + 1)
        for _ in range(count):
            low, high = (1, 1) if rng.random() < 0.25 else (0.65, 1.5)
            width, height = (round(n * rng.uniform(low, high)) for n in (self.width, self.height))
            taps = self.taps if rng.random() < 0.6 else rng.randrange(6)
            memory = self.memory if rng.random() < 0.7 else rng.choice(MEMORIES)
            yield self._line(rng, width, height, taps, rng.choice(MANNERS), memory)

    def _line(self, rng, width, height, taps, manner, memory):
        group = (8, 2, 1) if self.has_group else (0, 0, 0)
        offset = (rng.randrange(1, 4), rng.randrange(3), 0) if self.has_offset else (0, 0, 0)
        # A launch may stop short of the data, so only its own size keeps items from running.
        wanted = (width - rng.randrange(3) * 4, height - rng.randrange(3), 2)
        size = [-(-n // (side or 1)) * (side or 1) for n, side in zip(wanted, group, strict=True)]
        numbers = (self.axes, *size, *offset, *group, width, height, taps, rng.randrange(4))
        rest = (rng.randrange(1, 4), rng.randrange(10**6), int(self.is_float), rng.uniform(-1, 1))
        return " ".join(map(str, (self.file, manner, memory, *numbers, *rest)))
