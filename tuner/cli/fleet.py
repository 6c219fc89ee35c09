"""`--device all` and `--cluster`."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from tuner.cli.order import Order
from tuner.cli.progress import note, progress_line
from tuner.cli.tuning_output import finish
from tuner.definition.demand import NO_DEMAND, Demand
from tuner.definition.registry import location_of
from tuner.devices.device import Device
from tuner.devices.discovery import is_index, names_device
from tuner.errors import InputError
from tuner.fleet.bundle import bundle
from tuner.fleet.dispatch import Dispatcher
from tuner.fleet.job import KernelRecipe
from tuner.fleet.link import Farm, ThisMachine
from tuner.fleet.slots import Slot
from tuner.fleet.task import Task
from tuner.store.database import Database
from tuner.tuning.job import Result


def tune_fleet(
    order: Order, device: str | None, address: str | None, demand: Demand = NO_DEMAND
) -> None:
    """On the cluster at `address`, or else on this machine."""
    if order.shared:
        raise InputError(
            "--shared and CLBlast's kernels are tuned one device at a time; name one with "
            "--device, and leave out --cluster"
        )
    with ExitStack() as resources:
        farm: Farm = ThisMachine()
        if address is not None:
            from tuner.fleet.cluster import Cluster

            farm = resources.enter_context(Cluster(address, note))
        file = order.kernel and location_of(order.kernel)
        files = bundle(Path(file)) if file and address is not None else {}
        tasks = _tasks(order, _kinds(farm.slots(), device), files, demand)
        database = resources.enter_context(Database(order.database))
        with progress_line(f"{len(tasks)} to tune") as show:

            def observe() -> None:
                done = sum(task.outcome is not None for task in tasks)
                trials = sum(len(task.new_trials) for task in tasks)
                show(done / len(tasks), f"{done} of {len(tasks)} done; {trials} new trials")

            Dispatcher(farm, database, note).run(tasks, observe)
    outcomes = [task.outcome for task in tasks]
    results = [each for each in outcomes if isinstance(each, Result)]
    finish(results, [each for each in outcomes if isinstance(each, str)], order.as_json)


def _kinds(slots: Sequence[Slot], choice: str | None) -> list[Device]:
    kinds = list({slot.device.key: slot.device for slot in slots}.values())
    text = (choice or "all").strip()
    if text.lower() == "all":
        return kinds
    # An index means another device on each worker.
    if not is_index(text) and (chosen := [kind for kind in kinds if names_device(text, kind)]):
        return chosen
    raise InputError(
        f"no device of the cluster is named {text!r}; give part of a name: "
        + ", ".join(kind.label for kind in kinds)
    )


def _tasks(
    order: Order, kinds: Sequence[Device], files: Mapping[str, bytes], demand: Demand = NO_DEMAND
) -> list[Task]:
    """A kind of device that cannot run something must not keep the others from it."""
    tasks: list[Task] = []
    refusals: list[str] = []
    for kind in kinds:
        try:
            spaces, efforts = order.work_for(kind)
            spaces = [space.under(demand) for space in spaces]
        except InputError as error:
            refusals.append(str(error))
            continue
        for space, effort in zip(spaces, efforts, strict=False):
            kernel, shape = space.kernel, space.shape
            try:
                kernel.check_fits(shape, kind)
                space.plan(space.default)
            except InputError as error:
                refusals.append(str(error))
                continue
            if order.kernel is None and order.effort.seconds:  # none can wait for what is left over
                effort = replace(effort, seconds=order.effort.seconds / len(spaces))
            name = location_of(kernel) or kernel.name
            name = Path(name).name if files else name
            recipe = KernelRecipe(
                name, files, shape.values, shape.precision, order.narrowing, order.limits, demand
            )
            tasks.append(Task(space, recipe, effort))
    if not tasks:
        raise InputError(refusals[0])
    for reason in dict.fromkeys(refusals):
        note(f"left out: {reason}")
    return tasks
