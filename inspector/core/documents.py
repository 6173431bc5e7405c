"""Loading JSON, Python literals and YAML as plain data. No code is evaluated."""

import ast
import json
import warnings
from collections import deque
from contextlib import suppress
from typing import Any

from inspector.core import limits
from inspector.core.errors import ProfileError


def load_document(text: str, file_name: str) -> Any:
    """Return `text` parsed as JSON, a Python literal or YAML, whichever is the first to accept it.

    Raise `ProfileError` if none does. `file_name` is used in error messages.
    """
    limits.PROFILE_BYTES.check(len(text), file_name)
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    with (
        suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError),
        warnings.catch_warnings(action="ignore"),  # of invalid escape sequences
    ):
        return ast.literal_eval(text)
    return _load_yaml(text, file_name)


def find_value(document: object, key: str) -> Any:
    """Return the least deeply nested value of `key` in `document`, or None."""
    queue = deque([document])
    while queue:
        node = queue.popleft()
        if isinstance(node, dict):
            if key in node:
                return node[key]
            queue.extend(node.values())
        elif isinstance(node, list | tuple):
            queue.extend(node)
    return None


def _load_yaml(text: str, file_name: str) -> Any:
    """Load every untagged scalar as a string, so that a name such as `no` or `007` is kept."""
    import yaml

    try:
        loader = yaml.SafeLoader(text)
        loader.yaml_implicit_resolvers = {"<": loader.yaml_implicit_resolvers["<"]}  # merge keys
        root = loader.get_single_node()
        if root is None:
            return None
        limits.EXPANDED_YAML_LENGTH.check(_measure_expanded_length(root, {}), file_name)
        return loader.construct_document(root)  # type: ignore[no-untyped-call,unused-ignore]
    except yaml.MarkedYAMLError as error:
        line_number = error.problem_mark.line + 1 if error.problem_mark else 1
        raise ProfileError(
            f"{file_name} is not valid YAML, JSON or Python: {error.problem}; correct line "
            f"{line_number}."
        ) from error
    except (yaml.YAMLError, RecursionError, ValueError, LookupError, AttributeError) as error:
        raise ProfileError(
            f"{file_name} has a control character, an invalid tagged value or unbounded nesting; "
            "save it again as plain YAML or JSON."
        ) from error


def _measure_expanded_length(node: Any, lengths: dict[int, int]) -> int:
    """Return the length of a YAML `node` with its aliases expanded, without expanding them."""
    if id(node) not in lengths:
        if isinstance(node.value, str):
            length = len(node.value)
        else:
            pairs = node.value if node.id == "mapping" else [node.value]
            length = sum(_measure_expanded_length(n, lengths) for pair in pairs for n in pair)
        lengths[id(node)] = length + 1
    return lengths[id(node)]
