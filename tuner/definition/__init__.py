"""What a kernel definition is made of. The built-in families use these names and no others."""

from tuner.definition.arguments import AsImage, ColumnMajor, SameAs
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
from tuner.definition.recorded import from_recording
from tuner.definition.shape import Field, Shape
from tuner.definition.sizes import surely
from tuner.definition.sources import defines, load_source, prelude
from tuner.devices.device import Device
from tuner.errors import InputError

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
