"""What a kernel definition is made of. The built-in families use these names and no others."""

from typing import TYPE_CHECKING

from tuner.definition.arguments import AsImage, ColumnMajor, SameAs
from tuner.definition.build_options import defines, prelude
from tuner.definition.inline import Launch, from_source
from tuner.definition.kernel import EXACT, Algorithm, Array, Kernel, Tolerance, Values, Work
from tuner.definition.metrics import Measured, Metric
from tuner.definition.parameters import Config, Parameter, Rule
from tuner.definition.plan import (
    Argument,
    Buffer,
    Constant,
    Image,
    Local,
    Plan,
    Scalar,
    Scratch,
    Step,
)
from tuner.definition.shape import Field, Shape
from tuner.definition.sizes import surely
from tuner.devices.device import Device
from tuner.errors import InputError
from tuner.source.includes import load_source

if TYPE_CHECKING:
    from tuner.recording.kernel import from_recording

__all__ = [
    "EXACT",
    "Algorithm",
    "Argument",
    "Array",
    "AsImage",
    "Buffer",
    "ColumnMajor",
    "Config",
    "Constant",
    "Device",
    "Field",
    "Image",
    "InputError",
    "Kernel",
    "Launch",
    "Local",
    "Measured",
    "Metric",
    "Parameter",
    "Plan",
    "Rule",
    "SameAs",
    "Scalar",
    "Scratch",
    "Shape",
    "Step",
    "Tolerance",
    "Values",
    "Work",
    "defines",
    "from_recording",
    "from_source",
    "load_source",
    "prelude",
    "surely",
]


def __getattr__(name: str) -> object:
    # Imported on first use, because `tuner.recording` is built on this package.
    if name == "from_recording":
        from tuner.recording.kernel import from_recording

        return from_recording
    raise AttributeError(f"module 'tuner.definition' has no attribute {name!r}")
