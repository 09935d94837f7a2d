"""The condition of an action rule: a CEL expression, restricted so that its reads and its cost are known in advance."""

import re
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import Any

lazy import cel

MAX_CONDITION_LENGTH = 1000
VARIABLES = ("tool", "args", "agent", "role", "subject", "beliefs")
FUNCTIONS = ("contains", "startsWith", "endsWith", "matches", "size", "string", "int", "double", "type")

_TYPE_NAMES = {"bool", "double", "int", "list", "map", "null_type", "string", "type"}
_STRING = r"""(?:\b[rR]"[^"]*"|\b[rR]'[^']*'|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')"""
_STRING_OR_COMMENT = re.compile(rf"{_STRING}|//.*")
_LOOP_START = re.compile(r"\.\s*(?:all|exists|exists_one|existsOne)\s*\(\s*(\w+)")
_LIST_MACRO = re.compile(r"\.\s*(map|filter)\s*\(")
# These patterns apply to a source whose string literals are replaced by $ and their index.
_BELIEF_READ = re.compile(
    r"(?<![\w.])beliefs\s*(?:\.\s*(\w++)(?!\s*\()|\[\s*\$(\d+)\s*\])|\$(\d+)\s+in\s+beliefs\b(?!\s*[.\[])"
)
_PATTERN_ARGUMENT = re.compile(r"\.\s*matches\s*\(\s*\$(\d+)\s*\)")
# Compiling a regular expression costs about as much as scanning this many bytes.
_PATTERN_COST = 20_000


class ConditionError(Exception):
    """A condition cannot be evaluated for one call. The message is for the reviewer."""


@dataclass(frozen=True)
class Condition:
    """`predicates` are the beliefs that it may read. No list literal in it has more than `literal_item_count` items."""

    program: cel.Program
    predicates: tuple[str, ...]
    has_loop: bool
    operation_count: int
    pattern_count: int
    literal_item_count: int

    def estimate_cost(self, input_length: int, max_item_count: int) -> int:
        """Return an upper bound on the bytes scanned, for an input whose longest list has `max_item_count` items."""
        iteration_count = max_item_count + self.literal_item_count if self.has_loop else 1
        return iteration_count * (self.operation_count * input_length + self.pattern_count * _PATTERN_COST)

    def evaluate(self, context: cel.Context) -> bool:
        try:
            result = self.program.execute(context)
        except KeyError as error:
            raise ConditionError(f"it reads {error.args[0]}, which is missing") from None
        except KeyboardInterrupt, SystemExit:
            raise
        # A panic in the library is not an Exception.
        except BaseException as error:
            # Names are checked in advance, so a function is undefined only for its argument's type.
            is_type_error = isinstance(error, TypeError) or "Undefined variable or function" in str(error)
            raise ConditionError(
                "a value has the wrong type" if is_type_error else str(error)[:200].rstrip(".")
            ) from None
        if not isinstance(result, bool):
            raise ConditionError("its result is not true or false")
        return result


def build_context(variables: dict[str, Any]) -> cel.Context:
    return cel.Context(variables)


@lru_cache(maxsize=4096)
def compile_condition(source: str) -> Condition:
    """Raise ValueError with the cause if `source` is not a valid condition."""
    if len(source) > MAX_CONDITION_LENGTH:
        raise ValueError(f"must have at most {MAX_CONDITION_LENGTH:,} characters")
    if '"""' in source or "'''" in source:
        raise ValueError("must not have triple-quoted strings")
    try:
        program = cel.compile(source)
    except ValueError as error:
        cause = str(error).partition("ERROR: <input>:")[2].split(" expecting")[0].splitlines()
        raise ValueError(f"is not valid CEL, at {cause[0]}" if cause else "is not valid CEL") from None
    literals: list[str] = []

    def replace_literal(match: re.Match[str]) -> str:
        if match[0].startswith("//"):
            return ""
        literals.append(match[0])
        return f"${len(literals) - 1}"

    code = _STRING_OR_COMMENT.sub(replace_literal, source)
    loops = list(_LOOP_START.finditer(code))
    _validate_loops(code, loops)
    _validate_names(program, {loop[1] for loop in loops})
    patterns = [literals[int(index)] for index in _PATTERN_ARGUMENT.findall(code)]
    _validate_patterns(code, patterns)
    if re.search(r"(?<![\w.])beliefs\b", _BELIEF_READ.sub("", code)):
        raise ValueError('must name each belief that it reads, as in beliefs.tests or beliefs["alert:disk"]')
    predicates = (
        name or cel.evaluate(literals[int(index or member_index)])
        for name, index, member_index in _BELIEF_READ.findall(code)
    )
    operation_count = len(re.findall(r"\w+", code)) // 2 + 1
    condition = Condition(
        program, tuple(dict.fromkeys(predicates)), bool(loops), operation_count, len(patterns), code.count(",") + 1
    )
    _validate_result_type(condition)
    return condition


def _validate_loops(code: str, loops: list[re.Match[str]]) -> None:
    if macro := _LIST_MACRO.search(code):
        raise ValueError(f"must not use {macro[1]}(). Use all() or exists()")
    for loop, next_loop in pairwise(loops):
        depth = 1
        for character in code[loop.end() : next_loop.start()]:
            if not (depth := depth + (character == "(") - (character == ")")):
                break
        else:
            raise ValueError("must not nest all() or exists()")


def _validate_names(program: cel.Program, loop_variables: set[str]) -> None:
    if shadowed_names := loop_variables.intersection(VARIABLES):
        raise ValueError(f"must not use {min(shadowed_names)} as a loop variable")
    variable_names = {name for name in program.variables() if name.isidentifier()}
    if unknown_names := variable_names - {*VARIABLES, *loop_variables, *_TYPE_NAMES}:
        raise ValueError(f"reads {min(unknown_names)}, which is not one of: {', '.join(VARIABLES)}")
    if unknown_names := {name for name in program.functions() if name.isidentifier()}.difference(FUNCTIONS):
        raise ValueError(f"calls {min(unknown_names)}(), which is not one of: {', '.join(FUNCTIONS)}")


def _validate_patterns(code: str, patterns: list[str]) -> None:
    if len(patterns) != len(re.findall(r"\bmatches\s*\(", code)):
        raise ValueError('must give matches() a literal pattern, as in args.path.matches("^/tmp/")')
    for pattern in patterns:
        try:
            if "\b" in cel.evaluate(pattern):
                raise ValueError(rf'has {pattern}, in which \b is a backspace. Write \\b, or a raw string: r"\b"')
            cel.evaluate(f'"".matches({pattern})')
        except RuntimeError:
            raise ValueError(f"has {pattern}, which is not a valid regular expression") from None


def _validate_result_type(condition: Condition) -> None:
    """Reject a condition whose error does not depend on the call: `tool`, or `tool > 5`."""
    if not {"args", "beliefs"}.intersection(condition.program.variables()):
        try:
            condition.evaluate(build_context(dict.fromkeys(("tool", "agent", "role", "subject"), "1")))
        except ConditionError as error:
            raise ValueError(f"cannot be evaluated: {error}") from None
