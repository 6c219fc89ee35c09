import shlex
from dataclasses import replace

import pytest
from support import planted

from tuner.definition import Plan
from tuner.definition.problem import make_problem
from tuner.measure.evaluator import Evaluator
from tuner.measure.process import PYTHON_WORKER
from tuner.measure.remote import RemoteBackend, select_target

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("worker", ["native", "python"])
def test_a_worker_reports_the_group_size_that_a_kernel_allows(native, worker):
    target = select_target(None, native if worker == "native" else shlex.join(PYTHON_WORKER))
    most = target.description.max_work_group_size
    # A device that promises more than its kernels allow, as rusticl does.
    device = replace(
        target.description, max_work_group_size=2 * most, max_work_item_sizes=(2 * most,) * 3
    )
    kernel = planted.kernel(planted.source(delay="0"))
    shape = kernel.shape({})
    [step] = kernel.plan({"P": 1}, shape, device).steps
    plan = Plan([replace(step, global_size=(2 * most,), local_size=(2 * most,))])
    with (
        RemoteBackend(replace(target, description=device)) as backend,
        Evaluator.open(backend, make_problem(kernel, shape), plan) as evaluator,
    ):
        failure = evaluator.try_check(plan)
    assert failure.status == "launch_error"
    assert 0 < failure.group_limit <= most
