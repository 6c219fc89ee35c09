"""Small files in other tuners' formats. In each, MARK=2 is the fastest, at 0.25 ms."""

import io
import json
import zipfile

TIMES = {0: 0.75, 1: 0.5, 2: 0.25}


def clblast(model="730", **changes):
    results = [
        {"kernel": "Mirror", "time": time, "parameters": {"MARK": mark, "PRECISION": 32}}
        for mark, time in TIMES.items()
    ]
    return {
        "kernel_family": "xgemm_direct_1",
        "precision": "32",
        "best_parameters": "MARK=2 PRECISION=32",
        "arg_m": "256",
        "arg_alpha": "2.00",
        "clblast_device_architecture": f"OpenCL C 3.0 Adreno(TM) {model}",
        "device": "QUALCOMM Adreno(TM)",
        "platform_vendor": "QUALCOMM",
        "device_vendor": "QUALCOMM",
        "device_type": "GPU",
        "device_compute_units": "4",
        "device_extra_info": "",
        "results": results,
    } | changes


def cache(**changes):
    times = TIMES | {3: "CompilationFailedConfig", 4: "InvalidConfig"}
    return {
        "device_name": "Comet 1",
        "kernel_name": "mirror",
        "problem_size": [64, 32],
        "tune_params_keys": ["MARK"],
        "cache": {str(mark): {"MARK": mark, "time": time} for mark, time in times.items()},
    } | changes


def t4_result(mark, value, unit="", invalidity="correct", name="time"):
    return {
        "configuration": {"MARK": mark},
        "times": {},
        "invalidity": invalidity,
        "correctness": int(invalidity == "correct"),
        "measurements": [{"name": name, "value": value, "unit": unit}],
    }


def t4(**changes):
    results = [t4_result(mark, time) for mark, time in TIMES.items()]
    results.append(t4_result(3, 0.01, invalidity="correctness"))
    metadata = {"timeunit": "miliseconds"}
    return {"schema_version": "1.0.0", "metadata": metadata, "results": results} | changes


def saved(path, content):
    content = json.dumps(content, indent=1) if isinstance(content, dict) else content
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def zipped(members, method=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, json.dumps(content) if isinstance(content, dict) else content)
    return buffer.getvalue()
