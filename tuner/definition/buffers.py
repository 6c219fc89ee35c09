"""Which of the caller's arrays a plan may read, and which it may write."""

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


def buffers_writable(plan: Plan) -> set[str]:
    """The caller's arrays that a step is seen to declare as pointers it could store through."""
    return {
        arg.name
        for step in plan.steps
        if len(declared := declarations(step.source, step.entry)) == len(step.args)
        for arg, text in zip(step.args, declared, strict=True)
        if isinstance(arg, Buffer) and "*" in text
        if "const" not in text.partition("*")[0]
    }
