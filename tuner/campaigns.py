"""Chooses the campaign for what a user named, and the executor for the devices that they chose."""

import os
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tuner.definition.kernel import Kernel
from tuner.definition.registry import builtin_kernel, find_kernel, registered_kernel
from tuner.definition.shape import Field
from tuner.errors import InputError
from tuner.tuning import task_lists
from tuner.tuning.campaign import SILENT, Campaign, Display, LocalExecutor, Report, run_campaign
from tuner.tuning.request import Request

if TYPE_CHECKING:
    from tuner.onnx.campaign import TunedModel
    from tuner.onnx.network import Network


def tune_one(
    kernel: Kernel,
    groups: task_lists.ShapeGroups,
    request: Request,
    usual_seconds: float,
    display: Display = SILENT,
) -> Report:
    if request.library is not None:
        kernel.use_library(request.library)
    campaign = task_lists.kernel_campaign(kernel, groups, request, usual_seconds)
    return _run(campaign, request, display)


def names_many(name: str) -> bool:
    """A kernel's name wins over a folder that is called the same."""
    if name.lower() in ("all", "clblast"):
        return True
    is_folder = os.path.isdir(name)  # noqa: PTH112 - Path's raises on a very long name
    return is_folder and not (builtin_kernel(name.lower()) or registered_kernel(name))


def tune_many(name: str, request: Request, display: Display = SILENT) -> Report:
    """`all`, `clblast`, or a folder of definitions."""
    if name.lower() == "clblast":
        from tuner.clblast.suite import suite_campaign

        return _run(suite_campaign(request), request, display)
    if request.library is not None:
        raise InputError(f"--library is for the kernels of a library, not {name}; leave it out")
    if name.lower() == "all":
        return _run(task_lists.definitions_campaign([], request), request, display)
    from tuner.recording.folder import recorded_device

    files = [file for file in sorted(Path(name).glob("*.py")) if b"KERNEL" in file.read_bytes()]
    if not files:
        raise InputError(
            f"{name} holds no definition; write some with: tune record -o {name} -- ..."
        )
    is_chosen = request.via or request.cluster or os.environ.get("TUNER_DEVICE")
    if request.device is None and not is_chosen:
        request = replace(request, device=recorded_device(Path(name)))
    kernels = [find_kernel(str(file)) for file in files]
    return _run(task_lists.definitions_campaign(kernels, request), request, display)


def refresh(kernel: str | None, request: Request, display: Display = SILENT) -> Report:
    assert request.database is not None
    return _run(task_lists.refresh_campaign(kernel, request.database), request, display)


def read_model(file: Path, dims: Mapping[str, object], **options: Any) -> "Network":
    try:
        import onnx  # noqa: F401
    except ImportError as error:
        raise InputError(
            f"models need the onnx package ({error}); install the extra: pip install '.[onnx]'"
        ) from error
    from tuner.onnx.reader import Options, read_network

    sizes = {
        name: Field(name).read_range(given) or int(Field(name).read(given))
        for name, given in dims.items()
    }
    return read_network(file, Options(dims=sizes, **options))


def tune_network(
    file: Path,
    network: "Network",
    request: Request,
    display: Display = SILENT,
    listed: Callable[["Network"], None] = lambda network: None,
) -> tuple[Report, list["TunedModel"]]:
    from tuner.onnx.campaign import ModelCampaign

    model = ModelCampaign(network, request, listed)
    report = _run(model.campaign, request, display)
    return report, model.conclude(report, file)


def _run(campaign: Campaign, request: Request, display: Display) -> Report:
    if not request.is_fleet:
        local = LocalExecutor(request.target(), request.limits, display)
        return run_campaign(campaign, request, local, display.note)
    from tuner.fleet.cluster import Cluster
    from tuner.fleet.executor import FleetExecutor
    from tuner.fleet.link import Fleet, ThisMachine

    with ExitStack() as resources:
        fleet: Fleet = ThisMachine()
        if request.cluster is not None:
            fleet = resources.enter_context(Cluster(request.cluster, display.note))
        choice = "all" if request.device is None else str(request.device)
        executor = FleetExecutor(fleet, choice, request.limits, display)
        return run_campaign(campaign, request, executor, display.note)
