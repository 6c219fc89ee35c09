"""Which layers a tuned model has, so that the report can add its records up."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from tuner.store.file import decoding
from tuner.store.reader import Reader
from tuner.store.records import Key, Variant, timestamp

if TYPE_CHECKING:
    from sqlalchemy import Connection

_PUT = """
    INSERT INTO models (path, title, device_key, coverage, layers, tuned_at)
    VALUES (?, ?, ?, ?, ?, ?)
    ON CONFLICT (path, title, device_key) DO UPDATE SET
        coverage = excluded.coverage, layers = excluded.layers, tuned_at = excluded.tuned_at
    WHERE excluded.tuned_at >= models.tuned_at
"""


@dataclass(frozen=True)
class StoredLayer:
    key: Key
    nodes: Sequence[str]


@dataclass(frozen=True)
class Model:
    """On one device. The title names the file, the batch and the precision."""

    path: str
    title: str
    coverage: str
    layers: Sequence[StoredLayer]
    tuned_at: str = field(default_factory=timestamp)


def put_models(connection: "Connection", models: Iterable[Model]) -> None:
    for model in models:
        layers = [
            {name: v for name, v in vars(each.key).items() if name != "device"}
            | {"variant": each.key.variant.text, "nodes": each.nodes}
            for each in model.layers
        ]
        path = model.path.encode(errors="replace").decode()  # it need not be valid Unicode
        row = path, model.title, model.layers[0].key.device.key, model.coverage, json.dumps(layers)
        connection.exec_driver_sql(_PUT, (*row, model.tuned_at))


def read_models(reader: Reader) -> list[Model]:
    """The latest first."""
    devices, models = reader.devices(), []
    rows = reader.query("SELECT * FROM models ORDER BY tuned_at DESC, path, title, device_key")
    with decoding(reader.path):
        for row in rows:
            if (device := devices.get(row["device_key"])) is not None:
                layers = [
                    StoredLayer(
                        Key(
                            each["kernel"],
                            each["precision"],
                            each["shape"],
                            device,
                            Variant.parse(each["variant"]),
                        ),
                        each["nodes"],
                    )
                    for each in json.loads(row["layers"])
                ]
                models.append(
                    Model(row["path"], row["title"], row["coverage"], layers, row["tuned_at"])
                )
    return models
