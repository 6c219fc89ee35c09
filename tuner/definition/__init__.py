"""What a kernel definition is made of. The built-in families use these names and no others."""

from tuner.definition.arguments import AsImage
from tuner.definition.inline import from_source
from tuner.definition.kernel import EXACT, Algorithm, Array, Kernel, Tolerance, Values, Work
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
    "Config",
    "Constant",
    "Device",
    "Field",
    "Image",
    "InputError",
    "Kernel",
    "Local",
    "Parameter",
    "Plan",
    "Rule",
    "Scalar",
    "Scratch",
    "Shape",
    "Step",
    "Tolerance",
    "Values",
    "Work",
    "defines",
    "from_source",
    "load_source",
    "prelude",
]
