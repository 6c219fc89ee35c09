import pytest
from support.clblast_samples import needs_clblast

from tuner.clblast.families import FAMILIES, SWITCH, family_of
from tuner.clblast.library import choose_library, library_path
from tuner.definition import Device, InputError
from tuner.definition.registry import builtin_kernels, find_kernel
from tuner.definition.space import Space
from tuner.devices.discovery import select_device
from tuner.measure.remote import backend_on
from tuner.measure.workers import Limits
from tuner.tuning.combined import CombinedBackend, CombinedSpace, Member

GPU = Device("Acme", "Rocket", "", "AcmeCL", 64, local_mem_bytes=48 << 10)
STOCK = {"ALGORITHM": "stock"}


def space_of(family, shapes=None, narrowing=None):
    kernel = find_kernel(f"clblast:{family}")
    shapes = map(kernel.shape, shapes or kernel.default_shapes(GPU))
    return CombinedSpace([Member(Space(kernel, shape, GPU)) for shape in shapes], narrowing)


def overrides(plan):
    return plan.steps[0].call.overrides


@pytest.mark.parametrize("family", FAMILIES)
def test_every_start_sets_all_of_its_familys_parameters(family):
    space = space_of(family)
    assert space.default == STOCK
    assert family not in overrides(space.largest.plan(STOCK))
    for grid in space.grids[1:]:
        starts = [overrides(space.largest.plan(grid.params(row))) for row in grid.starts()]
        assert {frozenset(each[family]) for each in starts} == {frozenset(FAMILIES[family].safe)}


def test_the_stock_setting_outlasts_a_narrowing():
    space = space_of("xconvgemm", narrowing={"wgd": ["32"]})
    assert space.point(STOCK) and space.grids[1].values[0] == (32,)


def test_only_thresholds_that_differ_and_reach_xgemm_are_searched():
    space = space_of("xgemm", [dict.fromkeys("mnk", side) for side in (100, 300, 1000)])
    grid = space.grids[1]
    assert grid.values[grid.names.index(SWITCH)] == (64, 256, 896)
    params = grid.params(next(grid.starts())) | {SWITCH: 896}
    plans = (
        kernel.plan(params, shape, GPU)
        for kernel, shape in space.largest.kernel.validation("fp32", GPU)
    )
    assert {overrides(plan)["gemm_routine"][SWITCH] for plan in plans} == {0, 2**20}


def test_xgemm_can_set_both_kernels_and_their_switch():
    space = space_of("xgemm", [dict.fromkeys("mnk", side) for side in (100, 300, 1000)])
    [grid] = (grid for grid in space.grids if grid.algorithm.name == "with_direct")
    settings = [overrides(space.largest.plan(grid.params(row))) for row in grid.starts()]
    assert len(settings) >= 8 and settings[0]["gemm_routine"] == {SWITCH: 896}
    assert set(settings[0]) == {"xgemm", "xgemm_direct", "gemm_routine"}


@pytest.mark.parametrize(
    ("layout", "padded"), [({}, (1, 0)), ({"column_major": 1}, (0, 1)), ({"trans_b": 1}, (1, 1))]
)
def test_the_direct_kernel_starts_by_padding_the_tiles_that_lie_along_k(layout, padded):
    grid = space_of("xgemm_direct", [dict.fromkeys("mnk", 256) | layout]).grids[1]
    *starts, _defaults = map(grid.params, grid.starts())
    assert len(starts) >= 8 and {(each["PADA"], each["PADB"]) for each in starts} == {padded}


@needs_clblast
@pytest.mark.device
def test_shapes_that_share_a_build_take_one_builder():
    space = space_of("xgemm", [dict.fromkeys("mnk", side) for side in (100, 300, 1000)])
    with backend_on(space.largest.kernel, select_device(None), Limits()) as inner:
        assert CombinedBackend(inner, space, 0).capacity() == inner.capacity() > 1


def test_a_setting_that_would_fall_back_to_the_padding_kernel_is_invalid():
    space = space_of("copy", [{"rows": 64, "cols": 96}])
    assert space.point({**FAMILIES["copy"].safe, "COPY_VW": 4})
    assert not space.point({**FAMILIES["copy"].safe, "COPY_VW": 8})
    with pytest.raises(InputError, match="square"):
        space_of("transpose", [{"rows": 64, "cols": 96}])


def test_they_are_not_among_the_built_in_kernels():
    assert not any(family_of(kernel.name) for kernel in builtin_kernels())
    for name in ("clblast:parts", "clblast:xgem"):
        with pytest.raises(InputError, match="clblast:xgemm"):
            find_kernel(name)


@needs_clblast
def test_another_build_gives_another_plan_and_other_files_are_refused(tmp_path, monkeypatch):
    space, original = space_of("copy").largest, library_path().read_bytes()
    hashes = [space.plan(STOCK).hash]
    for name, content in (("same.so", original), ("other.so", original + b"\0")):
        (tmp_path / name).write_bytes(content)
        monkeypatch.setenv("TUNER_CLBLAST", str(tmp_path / name))
        hashes.append(space.plan(STOCK).hash)
    assert hashes[0] == hashes[1] != hashes[2]
    (tmp_path / "text.so").write_text("no library")
    for name, cause in (("text.so", "no shared library"), ("absent.so", "no file")):
        with pytest.raises(InputError, match=cause):
            choose_library(tmp_path / name)
