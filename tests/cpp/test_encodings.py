import numpy as np
import pytest
from support.cpp_tools import build, run

pytestmark = pytest.mark.slow


def test_halves_round_as_numpy_does(tmp_path):
    exact = np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(float)
    ties = (exact[1:] + exact[:-1]) / 2
    numbers = np.concatenate([exact, ties, -np.nextafter(ties, 1e9), [65519.9, 65520, 1e30]])
    (tmp_path / "main.cpp").write_text(
        "#include <tuned/numbers.hpp>\n#include <cstdio>\nint main() {\n"
        '  for (double x; std::scanf("%lf", &x) == 1;)\n'
        '    std::printf("%d\\n", tuned::detail::half_bits(x));\n}\n'
    )
    text = run(build(tmp_path / "main.cpp", tmp_path), input=" ".join(map(str, numbers.tolist())))
    with np.errstate(over="ignore"):
        assert list(map(int, text.split())) == numbers.astype(np.float16).view(np.uint16).tolist()
