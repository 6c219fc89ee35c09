"""`--device all` and `--cluster`."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from tuner.definition.registry import builtin_kernel, location_of, registered_kernel
from tuner.devices.device import Device
from tuner.devices.discovery import is_index, names_device
from tuner.errors import InputError, TunerError
from tuner.fleet.bundle import bundle
from tuner.fleet.dispatch import Dispatcher
from tuner.fleet.job import KernelRecipe
from tuner.fleet.link import Fleet, Slot, ThisMachine
from tuner.fleet.task import Task
from tuner.store.database import Database
from tuner.tuning.budget import Progress, Result
from tuner.tuning.request import Request
from tuner.tuning.session import Watch


def tune_fleet(
    request: Request, watch: Watch, note: Callable[[str], None]
) -> list[Result | TunerError]:
    """On the request's cluster, or else on every device of this machine."""
    if request.database is None:
        raise InputError("several devices are tuned through the database; pass name= too")
    with ExitStack() as resources:
        fleet: Fleet = ThisMachine()
        if request.cluster is not None:
            from tuner.fleet.cluster import Cluster

            fleet = resources.enter_context(Cluster(request.cluster, note))
        tasks = _tasks(
            request,
            _kinds(fleet.slots(), "all" if request.device is None else str(request.device)),
            note,
        )
        database = resources.enter_context(Database(request.database))
        with watch(f"{len(tasks)} to tune") as observe:

            def report() -> None:
                done = sum(task.outcome is not None for task in tasks)
                trials = sum(len(task.new_trials) for task in tasks)
                observe(
                    Progress(
                        f"{done} of {len(tasks)} done; {trials} new trials", done / len(tasks), []
                    )
                )

            Dispatcher(fleet, database, note).run(tasks, report)
    return [t.outcome if isinstance(t.outcome, Result) else TunerError(t.outcome) for t in tasks]


def _kinds(slots: Sequence[Slot], choice: str) -> list[Device]:
    kinds = list({slot.device.key: slot.device for slot in slots}.values())
    text = choice.strip()
    if text.lower() == "all":
        return kinds
    # An index means another device on each worker.
    if not is_index(text) and (chosen := [kind for kind in kinds if names_device(text, kind)]):
        return chosen
    raise InputError(
        f"no device of the cluster is named {text!r}; give part of a name: "
        + ", ".join(kind.label for kind in kinds)
    )


def _tasks(request: Request, kinds: Sequence[Device], note: Callable[[str], None]) -> list[Task]:
    """A kind of device that cannot run something must not keep the others from it."""
    file = request.kernel and location_of(request.kernel)
    name = request.kernel.name if request.kernel else ""
    if name and not (file or builtin_kernel(name) or registered_kernel(name)):
        raise InputError("other processes cannot load this definition; pass the path of its file")
    files = bundle(Path(file)) if file and request.cluster is not None else {}
    tasks: list[Task] = []
    refusals: list[str] = []
    for kind in kinds:
        try:
            spaces, efforts = request.work_on(kind, note)
            groups = [spaces] if request.is_shared else [[space] for space in spaces]
        except InputError as error:
            refusals.append(str(error))
            continue
        for group, effort in zip(groups, efforts, strict=False):
            kernel, shape = group[0].kernel, group[0].shape
            try:
                for space in group:
                    kernel.check_fits(space.shape, kind)
                    space.plan(space.default)
                space = request.shared_space(group) if request.is_shared else group[0]
            except InputError as error:
                refusals.append(str(error))
                continue
            if request.kernel is None and request.effort.seconds:
                # None can wait for what another leaves over.
                effort = replace(effort, seconds=request.effort.seconds / len(spaces))
            name = location_of(kernel) or kernel.name
            weighted = [(each.shape.values, request.shapes.get(each.shape, 1.0)) for each in group]
            recipe = KernelRecipe(
                Path(name).name if files else name,
                files,
                shape.values,
                shape.precision,
                request.narrowing,
                request.limits,
                request.constraints,
                weighted if request.is_shared else (),
            )
            tasks.append(Task(space, recipe, effort))
    if not tasks:
        raise InputError(refusals[0])
    for reason in dict.fromkeys(refusals):
        note(f"left out: {reason}")
    return tasks
