"""What `tune FOLDER` says in the end: why kernels were not varied, and what the program gains."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice

from tuner.recording.folder import recordings_in
from tuner.recording.kernel import RecordedKernel
from tuner.recording.launches import usage
from tuner.text import counted
from tuner.tuning.campaign import Report

_LISTED_RUNS = 5


def closing_remarks(report: Report) -> Iterator[str]:
    tuned = [
        (kernel, state.task.space.shape, state.results)
        for state in report.states
        if isinstance(kernel := state.task.kernel, RecordedKernel)
    ]
    for kernel in dict.fromkeys(kernel for kernel, _, _ in tuned):
        if cause := kernel.why_fixed():
            yield f"{kernel.name}: {cause}"
    saved, loaded, waiting = dict[str, float](), Counter[str](), Counter[str]()
    for kernel, shape, results in tuned:
        chain = (each for result in results for each in (result, *result.fallbacks))
        needed = (e.record for e in chain if not e.record.plan.meta["recorded"].get("is_needless"))
        for record in (each for each in islice(needed, 1) if not each.plan.is_own_launch):
            before = record.default_time_ms or record.time_ms
            terms, gain = record.plan.meta["recorded"], before - record.time_ms
            # As `repays_a_load` in cpp/layer/winners.hpp decides when the program starts.
            pays = terms["is_forced"] or gain * terms["launches"] >= terms["load_ms"]
            for run, (count, seconds) in usage(kernel.served(shape)).items():
                (loaded if pays else waiting)[run] += 1
                if pays:
                    gross = min(count * gain, 1e3 * seconds * gain / before)
                    saved[run] = saved.get(run, 0) + gross - terms["load_ms"]
    folders = {kernel.recording.file.parent for kernel, _, _ in tuned}
    runs = usage(
        [each for f in folders for saved in recordings_in(f) for each in saved["launches"]]
    )
    for run in sorted(runs, key=int)[-_LISTED_RUNS:]:
        which = f"each run like recorded run {run}" if len(runs) > 1 else "each run"
        total = f"{runs[run][1] * 1e3:,.1f} ms in its recorded kernels"
        line = f"tune apply saves {which} about {saved.get(run, 0):,.1f} ms of {total}"
        line += f", after loading {counted(loaded[run], 'winner')}" if loaded[run] else ""
        unpaid = f"; {counted(waiting[run], 'winner')} would repay loading only in a longer run"
        yield line + (unpaid if waiting[run] else "")
