"""`tune show`: the stored winners, and what a lookup answers."""

from typing import Annotated

import typer

from tuner.cli.options import (
    CacheOption,
    DbOption,
    DeviceFilter,
    JsonOption,
    KernelFilter,
    ObjectiveOption,
    PrecisionOption,
    ShapeOption,
)
from tuner.cli.output import print_json, print_json_results, printable
from tuner.locations import database_path
from tuner.text import format_pairs


def show(
    kernel: KernelFilter = None,
    device: DeviceFilter = None,
    shape: ShapeOption = None,
    precision: PrecisionOption = None,
    cache: CacheOption = None,
    objective: ObjectiveOption = None,
    explain: Annotated[
        bool, typer.Option("--explain", help="Say what a lookup answers, and why.")
    ] = False,
    db: DbOption = None,
    as_json: JsonOption = False,
) -> None:
    """List the stored winners and imported results.

    With --shape or --explain, say what a lookup answers.
    """
    from tuner.cli.results import print_comparisons, print_results
    from tuner.report.answers import Query
    from tuner.runtime.listing import named_device, nothing_stored

    query = Query(database_path(db), kernel, precision, cache, objective)
    if shape or explain:
        target = named_device(device, query.path)
        texts: list[str | None] = [*shape] if shape else [None]
        answers = [each for text in texts for each in query.lookups(text, target)]
        compared = query.comparisons([each["shape"] for each in answers])
        if as_json:
            print_json({"results": answers} | ({"comparisons": compared} if compared else {}))
            return
        for each in answers:
            which = "any shape" if each["shape"] is None else format_pairs(each["shape"])
            print(printable(f"{each['kernel']} {which} on {target.label}: {each['match']}"))
            for line in (format_pairs(each["params"], " "), *(each["reasons"] if explain else ())):
                print(printable(f"  {line}"))
        print_comparisons(compared)
    elif as_json:
        print_json_results(query.results(device))
    elif not print_results(query.results(device)):
        thing = "such record" if precision or cache or objective else "record"
        print(nothing_stored(thing, query.path, kernel, device))
    elif kernel and not device:
        print_comparisons(query.comparisons())
