"""The stand-in workers' faults, in front of the native worker. Run as: FILE CLASS [ARGUMENT]."""

import os
import subprocess
import sys
from types import SimpleNamespace

import stand_in_workers  # beside this script

from tuner.definition.plan import Plan
from tuner.measure.protocol import read_frame, write_frame
from tuner.measure.worker.server import Worker, serve


class Relay(Worker):
    def __init__(self):
        super().__init__()
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.native = subprocess.Popen([os.environ["NATIVE_WORKER"]], **pipes)

    def relay(self, request, blobs):
        write_frame(self.native.stdin, request, blobs)
        return read_frame(self.native.stdout)

    version = hello = build = load_comparers = load_problem = drop = check = relay

    def load_plan(self, request, blobs):
        plan = Plan.from_json(request["plan"], request["sources"])
        self._launchers[request["id"]] = SimpleNamespace(plan=plan)
        return self.relay(request, blobs)

    def time(self, request, blobs):
        reply, _ = self.relay(request, blobs)
        readings = [(self._event_seconds(ms), wall) for ms, wall in reply["readings"]]
        return reply | {"readings": readings}, []

    def _event_seconds(self, events):
        return events


if __name__ == "__main__":
    serve(type("StandIn", (getattr(stand_in_workers, sys.argv[1]), Relay), {})())
