"""A conversation as one text."""

from typing import Any

from urc2_tasks.formats.io.cells import as_json, as_text, printed_value

_SHAPES = (("role", "content"), ("from", "value"), ("speaker", "text"))
_ROLES = {"human": "user", "gpt": "assistant"}


def as_chat(cell: object) -> str | None:
    """Each turn after its role, from OpenAI's `messages` or ShareGPT's `conversations`. Else None."""
    if isinstance(cell, str):
        if not cell.lstrip().startswith("[") or not any(role in cell for role, _ in _SHAPES):
            return None
        cell = printed_value(cell.strip())
    turns = [cell] if isinstance(cell, dict) else cell
    if not isinstance(turns, list) or not all(isinstance(turn, dict) for turn in turns):
        return None
    for role, content in _SHAPES:
        if all(isinstance(turn.get(role), str) for turn in turns) and any(content in one for one in turns):
            said = [(_ROLES.get(name := turn[role].strip(), name), _said(turn, content)) for turn in turns]
            return "\n\n".join(f"{who}: {text}" for who, text in said if text)
    return None


def _said(turn: dict[str, Any], content: str) -> str:
    parts = turn.get(content)
    calls = [turn[name] for name in ("tool_calls", "function_call") if turn.get(name)]
    texts = map(_part, parts if isinstance(parts, list) else [parts])
    return "\n".join(filter(None, [*texts, *map(as_json, calls)]))


def _part(part: object) -> str:
    """Of a picture or a sound, only its type is kept."""
    if not isinstance(part, dict):
        return as_text(part) or ""
    kind = str(part.get("type"))
    if isinstance(text := part.get("text"), str):
        return text.strip()
    return f"[{kind}]" if any(word in kind for word in ("image", "audio", "file")) else as_json(part)
