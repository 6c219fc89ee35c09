"""Which macros a source reads, and which it overrides although they come from the command line."""

import re
from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache

from tuner.errors import InputError

STRING_OR_COMMENT = re.compile(r'("(?:\\.|[^"\\\n])*")|//(?:\\\n|[^\n])*|/\*.*?\*/', re.DOTALL)
NAME = re.compile(r"\b[A-Za-z_][A-Za-z0-9_]*")
_DIRECTIVE = re.compile(r"^[ \t]*#[ \t]*(\w+)[ \t]*(.*)", re.MULTILINE)
_DEFINE = re.compile(r"^[ \t]*#[ \t]*define[ \t]+(\w+)(.*)", re.MULTILINE)
_TYPEDEF = re.compile(r"\btypedef\b([^;{}\[]*?)\b(\w+)\s*(?:\[[^;]*)?;")
_DEFINED = re.compile(r"\bdefined\s*(?:\(\s*(\w+)\s*\)|(\w+))")
_OPTION = re.compile(r"-D\s*(\w+)([^=]*?)\s*(?:=(.*?)\s*)?$", re.DOTALL)
_PASTED = re.compile(r"(\b\w+|\W)\s*##")
_PLAIN_CONDITION = re.compile(r"[0-9\s()<>=!&|+-]{1,400}")
_COMPILERS_OWN = re.compile(r"__(?!\w*_H_*$)|cl_|CL_")

Macros = dict[str, str]


def may_read(source: str, name: str) -> bool:
    """False only where the macro `name` cannot change what is compiled."""
    words, pastes, includes = _vocabulary(source)
    # ## may build the name from a prefix. A one-letter prefix counts only right before a ##.
    prefixes = (name[:cut] for cut in range(2, len(name)))
    is_pasted = bool(pastes) and (name[:1] in pastes or not words.isdisjoint(prefixes))
    return bool(NAME.fullmatch(name) and (name in words or is_pasted or includes))


def defined_by(options: Sequence[str]) -> Macros:
    """As in a #define, the text of a macro with parameters starts with their list."""
    given = filter(None, map(_OPTION.match, options))
    return {each[1]: each[2] + (each[3] or "1") for each in given}


def all_macros(code: str, options: Sequence[str] = ()) -> list[tuple[str, str]]:
    """The name and text of each macro, in every branch of an #if."""
    return [*_DEFINE.findall(code), *defined_by(options).items()]


def typedefs(code: str) -> list[tuple[str, str]]:
    """The name and text of each typedef that is no structure."""
    return [(name, text) for text, name in _TYPEDEF.findall(code)]


def defined_value(source: str, options: Sequence[str], name: str) -> str | None:
    """What a build option gives a macro, or else the first #define of it that may be reached."""
    given = defined_by(options)
    values = (value for each, value, _ in _changes(source, given) if each == name)
    return given.get(name) or next(filter(None, values), None)


def refuse_redefined(source: str, options: Sequence[str], tuned: Collection[str]) -> None:
    """If the source redefines a tuned macro, all its values give the same kernel."""
    if _changed(source).isdisjoint(tuned):
        return
    given = defined_by(options)
    fixed = tuple((name, value) for name, value in given.items() if name not in tuned)
    if name := _redefined(source, fixed, frozenset(name for name in given if name in tuned)):
        raise InputError(
            f"the source redefines the parameter {name}, so every value would time the same "
            f"kernel; put its #define between #ifndef {name} and #endif, or name it in override="
        )


@lru_cache(maxsize=64)
def code_of(source: str) -> str:
    """With no comments or strings, and with continued lines joined."""
    return STRING_OR_COMMENT.sub(" ", source).replace("\\\n", "")


def collapsed(code: str, brackets: str) -> str:
    """Each closed pair of these two brackets, with what it holds, becomes an @."""
    opening, closing = map(re.escape, brackets)
    while code != (shorter := re.sub(f"{opening}[^{opening}{closing}]*{closing}", "@", code)):
        code = shorter
    return code


@lru_cache(maxsize=64)
def _vocabulary(source: str) -> tuple[frozenset[str], frozenset[str], bool]:
    """Its words, those that stand before a ##, and whether it includes a file."""
    code = code_of(source)
    includes = any(word == "include" for word, _ in _DIRECTIVE.findall(code))
    return (
        frozenset(NAME.findall(code)),
        frozenset(_PASTED.findall(code) if "##" in code else ()),
        includes,
    )


@lru_cache(maxsize=256)
def _changed(source: str) -> frozenset[str]:
    return frozenset(re.findall(r"#[ \t]*(?:define|undef)[ \t]+(\w+)", source))


@lru_cache(maxsize=256)
def _redefined(
    source: str, fixed: tuple[tuple[str, str], ...], tuned: frozenset[str]
) -> str | None:
    for name, _, open_questions in _changes(source, dict(fixed), tuned):
        # A redefinition under an #if on the macro itself changes only some of its values.
        if name in tuned and name not in NAME.findall(open_questions):
            return name
    return None


def _changes(
    source: str, given: Macros, tuned: Collection[str] = ()
) -> Iterator[tuple[str, str | None, str]]:
    """Each #define and #undef that may be reached: its macro, its value if it gives one, and the
    conditions around it that cannot be decided."""
    macros = given | dict.fromkeys(tuned, "?")
    # For each open #if, its branches so far: whether the condition holds, and its text.
    chains: list[list[tuple[bool | None, str]]] = []
    for word, rest in _DIRECTIVE.findall(code_of(source)):
        if word in ("if", "ifdef", "ifndef"):
            condition = {"if": "", "ifdef": "defined ", "ifndef": "!defined "}[word] + rest
            chains.append([(_holds(condition, macros), rest)])
        elif word in ("elif", "else") and chains:
            chains[-1].append((word == "else" or _holds(rest, macros), rest))
        elif word == "endif" and chains:
            chains.pop()
        elif word in ("define", "undef") and (name := NAME.match(rest)):
            if any(chain[-1][0] is False or any(h for h, _ in chain[:-1]) for chain in chains):
                continue
            open_questions = " ".join(text for c in chains for holds, text in c if holds is None)
            value = rest[name.end() :].strip() if word == "define" else None
            yield name[0], value, open_questions
            if name[0] in tuned:
                continue
            if value is None:
                macros.pop(name[0], None)
            else:
                macros[name[0]] = "?" if open_questions else value


def _holds(condition: str, macros: Macros) -> bool | None:
    """None where it takes more than whole numbers and known macros to tell."""

    def value(name: str) -> str:
        if name == "__OPENCL_VERSION__":
            return "(?)"
        return macros.get(name, "?" if _COMPILERS_OWN.match(name) else "0")

    def is_defined(match: re.Match[str]) -> str:
        name = match[1] or match[2]
        return "1" if name in macros or name == "__OPENCL_VERSION__" else value(name)

    text = NAME.sub(lambda name: value(name[0]), _DEFINED.sub(is_defined, condition))
    if not _PLAIN_CONDITION.fullmatch(text) or "<<" in text:
        return None
    text = re.sub(r"!(?!=)", " not ", text.replace("&&", " and ").replace("||", " or "))
    try:
        return bool(eval(text.strip(), {"__builtins__": {}}))  # digits and operators alone
    except (SyntaxError, TypeError, ValueError):
        return None
