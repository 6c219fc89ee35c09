"""Which of the caller's arrays a plan may read."""

from tuner.definition.plan import Buffer, Plan
from tuner.source.signature import declarations, is_only_written


def buffers_read(plan: Plan) -> set[str]:
    """The caller's arrays that the plan may read. One is left out only if the text proves it."""
    return {
        arg.name
        for step in plan.steps
        for index, arg in enumerate(step.args)
        if isinstance(arg, Buffer)
        if len(declarations(step.source, step.entry)) != len(step.args)
        or not is_only_written(step.source, step.entry, index, step.options)
    }
