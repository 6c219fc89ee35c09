from dataclasses import replace

import pytest
from support.store_tools import answer, command, execute
from support.stored_samples import make_record, store

from tuner.definition import Plan
from tuner.devices.discovery import select_device
from tuner.measure.opencl import OpenCLBackend
from tuner.report import peaks
from tuner.report.peaks import copy_probe, fastest_ms, multiply_add_probe
from tuner.store.file import read_only

pytestmark = pytest.mark.device


def test_a_local_devices_peak_is_measured_once(db_path, tmp_path):
    store(db_path, replace(make_record(device=select_device().description), bytes=0))
    words = "report", "-o", tmp_path / "report.html"
    first = answer(*words)
    [peak] = first["peaks"]
    assert execute(db_path, "SELECT measure, rate FROM peaks") == [("fp32", peak["rate"])]
    [result] = first["results"]
    assert result["share_of_peak"] == pytest.approx(result["gflops"] / peak["rate"])
    assert "measuring" not in command(*words)[1]


@pytest.mark.slow
def test_a_database_that_cannot_be_written_still_gets_its_peaks(db_path, tmp_path, monkeypatch):
    def refuse(path):
        raise read_only(path)

    store(db_path, make_record(device=select_device().description))
    monkeypatch.setattr(peaks, "Database", refuse)  # file modes do not stop root
    found = answer("report", "-o", tmp_path / "report.html")["peaks"]
    assert [peak["measure"] for peak in found] == ["copy", "fp32"]
    assert execute(db_path, "SELECT * FROM peaks") == []


@pytest.mark.slow
def test_every_precision_passes_and_a_kernel_that_skips_work_does_not():
    local = select_device()
    device = local.description
    with OpenCLBackend(device, local.twin) as backend:
        for precision in ("fp16", "fp32", "fp64", "int32"):
            probe = multiply_add_probe(device, precision)
            for plan in probe.plans:
                time_ms = fastest_ms(backend, replace(probe, plans=[plan]))
                assert (time_ms is None) == bool(plan.obstacle(device)), plan.steps[0].options
        [step] = probe.plans[0].steps
        lazy = Plan([replace(step, source=step.source.replace("done = 0", "done = 32"))])
        assert fastest_ms(backend, replace(probe, plans=[lazy])) is None
        probe = copy_probe(device)
        fill, first, *others = probe.plans[0].steps
        partial = Plan([fill, replace(first, global_size=[first.global_size[0] // 2]), *others])
        assert fastest_ms(backend, replace(probe, plans=[partial])) is None
