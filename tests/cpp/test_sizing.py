"""C++ and Python give an expression the same value, and one executor runs many sizes."""

import random
from dataclasses import replace

import pytest
from support.cpp_tools import build, run
from support.stored_samples import make_record

from tuner import InputError
from tuner.definition.registry import find_kernel
from tuner.definition.sizes import evaluate
from tuner.definition.space import Space
from tuner.devices.discovery import select_device
from tuner.store.database import Database
from tuner.tuning.budget import key_of

pytestmark = pytest.mark.slow
SHAPE = {"m": 2**31 - 1, "n": 7}
EVALUATOR = """
#include <iostream>
#include <string>
#include <tuned/sizing.hpp>
static_assert(*tuned::detail::evaluate("5 31 + 32 /", {}) == 1);
int main() {
  for (std::string line; std::getline(std::cin, line);) {
    const auto value = tuned::detail::evaluate(line, {{"m", 2147483647}, {"n", 7}});
    std::cout << (value ? std::to_string(*value) : "none") << "\\n";
  }
}
"""
RESIZER = """
#include <tuned/database.hpp>
#include "%s"
int main(int, char** words) {
  auto database = tuned::Database::open(words[1]);
  for (cl_device_id device : all_devices()) {
    const tuned::Identity identity = tuned::identify(device);
    auto choice = database->lookup("gemm", identity, {{"m", 2}, {"n", 24}, {"k", 40}});
    if (!choice || !*choice) continue;
    cl_context context = clCreateContext(nullptr, 1, &device, nullptr, nullptr, nullptr);
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, nullptr);
    std::vector<float> ones(1000 * 40, 1), c(1000 * 24);
    const auto buffer = [&](auto& host) {
      return clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, 4 * host.size(), host.data(), nullptr);
    };
    cl_mem in = buffer(ones), out = buffer(c);
    auto gemm = tuned::Executor::build(context, device, *choice->plan);
    if (!gemm->bind({{"a", in}, {"b", in}, {"c", out}, {"alpha", 1}, {"beta", 0}})) return 1;
    for (int m : {3, 900, 901, 5}) {
      const tuned::Status sized = gemm->resize({{"m", m}, {"n", 24}, {"k", 40}});
      const auto events = gemm->enqueue(queue);
      clEnqueueReadBuffer(queue, out, CL_TRUE, 0, 4 * c.size(), c.data(), 0, nullptr, nullptr);
      const long done = std::count(c.begin(), c.end(), 40.0f) / 24;
      std::printf("%%d %%d %%ld\\n", bool(sized), bool(events), done);
    }
    const auto takes = [&](tuned::Value other) {
      return bool(gemm->resize({other, {"m", 5}, {"n", 24}, {"k", 40}}));
    };
    return takes({"n", 25}) || takes({"batch", 3}) || takes({"trans_b", 1}) ||
           takes({"activation", "relu"}) || !takes({"activation", "none"}) || !takes({"lda", 0});
  }
  return 1;
}
"""
REPACKER = """
#include "%s"
#include "tuned.hpp"
int main() {
  for (cl_device_id device : all_devices()) {
    const auto choice = tuned::lookup("gemm", tuned::identify(device),
                                      {{"m", 2}, {"n", 64}, {"k", 40}, {"prepared", 1}});
    if (!choice.plan) continue;
    cl_context context = clCreateContext(nullptr, 1, &device, nullptr, nullptr, nullptr);
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, nullptr);
    cl_mem in = clCreateBuffer(context, 0, 1 << 16, nullptr, nullptr);
    cl_mem out = clCreateBuffer(context, 0, 1 << 16, nullptr, nullptr);
    auto gemm = tuned::Executor::build(context, device, *choice.plan);
    if (!gemm->bind({{"a", in}, {"b", in}, {"c", out}, {"alpha", 1}, {"beta", 0}})) return 1;
    for (auto [m, k] : {std::pair{2, 40}, {9, 40}, {9, 39}, {2, 39}}) {
      if (!gemm->resize({{"m", m}, {"n", 64}, {"k", k}})) return 1;
      std::printf("%%zu\\n", gemm->enqueue_prepared(queue)->size());
    }
    clFinish(queue);
    return bool(gemm->resize({{"m", 2}, {"n", 64}, {"k", 40}, {"prepared", 0}}));
  }
  return 1;
}
"""


def expression(rng, depth):
    if not depth or rng.random() < 0.2:
        return rng.choice(["m", "n", "0", "1", "-3", "32", str(rng.randrange(2**40))])
    return f"{expression(rng, depth - 1)} {expression(rng, depth - 1)} {rng.choice('+-*/%<=')}"


def in_python(text):
    try:
        return str(evaluate(text, SHAPE))
    except InputError:
        return "none"


def test_both_languages_agree(tmp_path):
    rng = random.Random(0)
    texts = [expression(rng, 4) for _ in range(3000)]
    texts += ["", "+", "1 2", "1 +", "k", "1  2 +", "1 2 ^", "m m m * *", "1.5"]
    (tmp_path / "main.cpp").write_text(EVALUATOR)
    program = build(
        tmp_path / "main.cpp", tmp_path, "-fsanitize=undefined", "-fno-sanitize-recover"
    )
    answers = run(program, input="\n".join(texts) + "\n").split()
    assert answers == list(map(in_python, texts))
    assert 300 < answers.count("none") < 2000


def store_part(db_path, sizes, narrowing):
    gemm = find_kernel("gemm")
    space = Space(gemm, gemm.shape(sizes), select_device().description, narrowing)
    plan = space.plan(space.default)
    record = replace(
        make_record(), key=key_of(space), params=space.default, plan=plan, plan_hash=plan.hash
    )
    with Database(db_path) as database:
        database.replace_range(record.key, [record], gemm.fields, "")


@pytest.mark.device
def test_weights_are_packed_again_only_if_their_sizes_change(tune, tmp_path, db_path, request):
    sizes = {"m": "1..9", "n": 64, "k": "33..40", "prepared": 1}
    store_part(db_path, sizes, {"PACK_A": [0], "PACK_B": [1]})
    tune("export", "--plans", "-o", tmp_path / "tuned.hpp")
    example = request.config.rootpath / "examples/multiply.hpp"
    (tmp_path / "main.cpp").write_text(REPACKER % example)
    assert run(build(tmp_path / "main.cpp", tmp_path, "-lOpenCL")).split() == list("2121")


@pytest.mark.device
def test_one_executor_grows_and_shrinks_within_its_part(tmp_path, db_path, request):
    store_part(db_path, {"m": "1..900", "n": 24, "k": 40}, {"PACK_A": [1]})  # a scratch must grow
    (tmp_path / "main.cpp").write_text(
        RESIZER % (request.config.rootpath / "examples/multiply.hpp")
    )
    program = build(tmp_path / "main.cpp", tmp_path, "-lOpenCL", "-lsqlite3")
    assert run(program, db_path).splitlines() == ["1 1 3", "1 1 900", "0 0 900", "1 1 900"]
