"""How much memory the engine may plan for."""

import psutil

_SAFE_SHARE = 0.8


def memory_budget() -> int:
    """Bytes that can be taken now without pushing the machine into swap."""
    return int(_SAFE_SHARE * psutil.virtual_memory().available)


def require_memory(needed: int, purpose: str) -> None:
    """Refuse at once what would otherwise be killed halfway."""
    if needed > (budget := memory_budget()):
        raise MemoryError(
            f"{purpose} needs {needed / 1e9:,.1f} GB of memory, and {budget / 1e9:,.1f} GB can be "
            "spared. Use fewer rows: the need grows with their square."
        )
