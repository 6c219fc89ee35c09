"""The words that T4's writer and reader share."""

from tuner.store.records import Status

PROBLEMS = "opencl_tuner_problems"
"""T4 names no kernel, shape or device, so this member of `metadata` does."""
INVALIDITIES: dict[Status, str] = {
    "ok": "correct",
    "build_error": "compile",
    "crash": "runtime",
    "launch_error": "runtime",
    "wrong": "correctness",
    "timeout": "timeout",
}
