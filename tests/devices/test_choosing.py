import pytest

from tuner.definition import Device, InputError
from tuner.devices.discovery import choose_among


def test_a_runtimes_name_tells_two_runtimes_of_one_processor_apart():
    cpus = [Device("Intel", "Intel(R) Xeon(R)", "", runtime, 2) for runtime in ("PoCL", "Intel")]
    assert choose_among(cpus, "intel") == 1
    with pytest.raises(InputError, match="several devices"):
        choose_among([*cpus, Device("Intel", "Intel(R) Arc(TM)", "", "NEO", 2)], "intel")
