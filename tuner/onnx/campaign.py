"""A model's layers as the tasks of a campaign."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from tuner.devices.device import Device
from tuner.errors import InputError
from tuner.onnx.network import Layer, Network
from tuner.store.database import Database
from tuner.store.networks import Model, StoredLayer
from tuner.tuning.budget import key_of
from tuner.tuning.campaign import Campaign, Refuse, Report
from tuner.tuning.request import Request
from tuner.tuning.scheduler import TaskState
from tuner.tuning.task import Task
from tuner.tuning.task_lists import TOTAL_SECONDS

# About how many operations a device does while it moves one byte, and while it starts one launch.
_FLOPS_A_BYTE = 15
_CPU_FLOPS_A_LAUNCH = 1e6
_GPU_FLOPS_A_LAUNCH = 1e8


@dataclass(frozen=True)
class TunedModel:
    """A model on one kind of device."""

    network: Network
    """Without the layers that the device cannot run."""
    states: list[TaskState]
    """One for each layer."""


class ModelCampaign:
    """`listed` is told what each device will tune, before any work starts."""

    def __init__(
        self, network: Network, request: Request, listed: Callable[[Network], None]
    ) -> None:
        self._network, self._request, self._listed = network, request, listed
        self._networks: dict[str, Network] = {}
        if request.set or request.shared or request.objective or request.library:
            raise InputError("set, shared, objective and library do not apply to a model")
        for layer in network.layers:
            request.constraints.check_applies(layer.kernel, layer.shape)
        self.campaign = Campaign(
            self._tasks_on, TOTAL_SECONDS, noun="layer", announce=self._announce
        )

    def conclude(self, report: Report, file: Path) -> list[TunedModel]:
        """Also stores the list of layers, for `tune report`."""
        models = []
        for device, network in self._networks.items():
            states = [state for state in report.states if state.task.device.key == device]
            models.append(TunedModel(network, states))
            pairs = zip(network.layers, states, strict=True)
            layers = [StoredLayer(key_of(state.task.space), layer.nodes) for layer, state in pairs]
            stored = Model(str(file.resolve()), network.title(file), network.headline, layers)
            assert self._request.database is not None
            with Database(self._request.database) as database:
                database.save_model(stored)
        return models

    def _tasks_on(self, device: Device, refuse: Refuse) -> list[Task]:
        network, tasks, refusals = _without_layers(self._network), [], []
        for layer in self._network.layers:
            task = Task(
                layer.kernel,
                {layer.shape: 1.0},
                device,
                constraints=self._request.constraints,
                weight=layer.repeats * _cost(layer, device),
            )
            try:
                tasks.append(task.checked())
                network.layers.append(layer)
            except InputError as error:
                refusals.append(error)
                for node, operator in zip(layer.nodes, layer.operators, strict=True):
                    network.leave_out(operator, str(error), node, layer.flops)
        if not tasks:
            raise refusals[0]
        self._networks[device.key] = network
        return tasks

    def _announce(self) -> None:
        for network in self._networks.values():
            self._listed(network)


def _without_layers(network: Network) -> Network:
    """A copy, since each kind of device leaves out layers of its own."""
    return copy.deepcopy(replace(network, layers=[]))


def _cost(layer: Layer, device: Device) -> float:
    """Proportional to the layer's likely time once it is tuned, without running it."""
    work = layer.kernel.work(layer.shape)
    launch = _CPU_FLOPS_A_LAUNCH if device.is_cpu else _GPU_FLOPS_A_LAUNCH
    return work.flops + _FLOPS_A_BYTE * work.bytes + launch
