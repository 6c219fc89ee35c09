"""What a kernel's source tells about its arguments: their types, and which it never reads."""

import re
from collections.abc import Sequence
from functools import lru_cache

from tuner.source.macros import NAME, all_macros, code_of, collapsed, defined_by, typedefs

_OFFSET = r"(?:[-+](?:[^()=;]|\([^()=;]*\))*)?"
_INDEX = r"\[(?:[^][;]|\[[^][;]*\])*\]"
# What follows a pointer that is stored through: `[i].x =`, `+ i) =`, `)[i] =`, or only `=`.
_STORE = re.compile(rf"(?:{_OFFSET}\)+)?(?:{_INDEX}|(?:\.|->)\w+)*=(?!=)")
# What comes before a store function's pointer, once each closed pair of parentheses is an @.
_STORE_FUNCTION = re.compile(r"\b(?:vstore\w*\((?:[^(),]*,){2}|write_image\w+\()@?\(*&?$")
# What comes before a pointer from which another is made: `float *row = (float *)(`.
_NEW_POINTER = re.compile(r"\w\*(?:const |restrict |__restrict )*(\w+)=(?:\([\w *]*\))?\(*(&?)$")
_THREE = re.compile(r"\b(u?(char|short|int|long)|half|float|double)3\b")


def declarations(source: str, entry: str) -> list[str]:
    """Of the kernel's parameters, as written; none where macros hide them."""
    return _kernel_text(source, entry)[0]


def three_vectors(source: str, entry: str) -> list[bool]:
    """For each of the kernel's parameters, whether it is declared with a 3-vector type.

    A typedef or a macro counts if every one of that name gives such a type.
    """
    code, meanings = code_of(source), dict[str, list[str]]()
    for name, text in (*typedefs(code), *all_macros(code)):
        meanings.setdefault(name, []).append(text)

    def is_three(word: str) -> bool:
        return all(map(_THREE.search, meanings.get(word, [word])))

    return [any(map(is_three, NAME.findall(each))) for each in declarations(source, entry)]


def is_only_written(source: str, entry: str, index: int, options: Sequence[str]) -> bool:
    """Whether the text proves that the kernel never reads through its parameter `index`."""
    return _is_only_written(source, entry, index, _macro_texts(options))


@lru_cache(maxsize=64)
def _kernel_text(source: str, entry: str) -> tuple[list[str], str]:
    """The parameters, and the body with all macros, with no spaces but those between words."""
    code = code_of(source)
    found = list(re.finditer(rf"\b{re.escape(entry)}\s*\(([^(){{}};#]*)\)\s*\{{", code))
    if len(found) != 1:
        return [], ""
    depth, body = 1, code[found[0].end() :]
    # Branches of an #if may each open or close a block, so only a body without them is cut.
    for mark in re.finditer(r"[{}]|#\s*el", body):
        depth += {"{": 1, "}": -1}.get(mark[0], len(body))
        if not depth:
            body = body[: mark.start()]
            break
    text = ";".join([body, *re.findall(r"#\s*define(.*)", code)])
    text = re.sub(r"(?<!\w) | (?!\w)", "", " ".join(text.split()))
    return [each.strip() for each in found[0][1].split(",")], text


def _macro_texts(options: Sequence[str]) -> tuple[str, ...]:
    """The values of the `-D` options that hold a name, which could be an argument's."""
    return tuple(filter(NAME.search, defined_by(options).values()))


@lru_cache(maxsize=256)
def _is_only_written(source: str, entry: str, index: int, macros: tuple[str, ...]) -> bool:
    parameters, text = _kernel_text(source, entry)
    pointers = NAME.findall(parameters[index])[-1:]
    is_used = False
    for pointer in pointers:  # grows as others are made from it
        for statement in re.split(r"[;{}]", ";".join((text, *macros))):
            for use in re.finditer(rf"\b{pointer}\b", statement):
                is_used = True
                before, after = statement[: use.start()], statement[use.end() :]
                is_read = after.startswith(("[", "->")) and not before.endswith("&")
                outer = collapsed(before, "()")
                if (new := _NEW_POINTER.search(before)) and not is_read:
                    if new[1] not in pointers:
                        pointers.append(new[1])
                elif not (
                    _STORE.match(after)
                    or (_STORE_FUNCTION.search(outer) and not is_read)
                    or (after.startswith("+=") and "*" not in outer)
                ):
                    return False
    return is_used
