"""Finds the idioms that save a line, but that a reader must stop to work out."""

import ast
import re

_CONDITION_NAME = re.compile(r"_?(is|has|are|can)_\w+|bool|any|all|isinstance|(starts|ends)with")


def dense_idioms(modules):
    for module in modules.values():
        for node in module.nodes:
            if isinstance(node, ast.For) and isinstance(node.body[0], ast.Raise):
                yield f"{module.name}, line {node.lineno}: a loop only raises; use if"
            is_product = isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult)
            if is_product and (
                _switches(node.left, node.right) or _switches(node.right, node.left)
            ):
                yield f"{module.name}, line {node.lineno}: a condition multiplies; use if"


def _switches(value, factor):
    """Padding and lists are often repeated by a count. Words never are."""
    text = value.value if isinstance(value, ast.Constant) else None
    if isinstance(value, ast.JoinedStr) or (isinstance(text, str) and re.search(r"\w", text)):
        return not isinstance(factor, ast.Constant) and not _is_call_of(factor, "len")
    is_sequence = isinstance(value, ast.List | ast.Tuple) or isinstance(text, str | bytes)
    return is_sequence and _is_condition(factor)


def _is_call_of(node, name):
    return isinstance(node, ast.Call) and ast.unparse(node.func) == name


def _is_condition(node):
    if isinstance(node, ast.UnaryOp):
        return isinstance(node.op, ast.Not)
    named = node.func if isinstance(node, ast.Call) else node
    name = getattr(named, "id", None) or getattr(named, "attr", "")
    return isinstance(node, ast.Compare) or bool(_CONDITION_NAME.fullmatch(name))
