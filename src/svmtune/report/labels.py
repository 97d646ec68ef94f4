"""Class labels made fit to show, whatever they hold."""

from svmtune.files.data.values import printable

_LONGEST = 24


def shortened(label: str) -> str:
    """Both ends stay, since long labels often differ in only one of them."""
    text, half = printable(label), _LONGEST // 2
    return text if len(text) <= _LONGEST else f"{text[:half]}…{text[1 - half :]}"


def drawable(texts: list[str]) -> tuple[list[str], list[str]]:
    """The texts, and the font families that draw them. What no font has is spelled as an escape."""
    from matplotlib import font_manager, rcParams

    families = [*rcParams["font.family"]]
    missing = {char for text in texts for char in text if not char.isascii()}
    fallbacks = [
        font.name
        for font in font_manager.fontManager.ttflist
        # Last Resort fonts claim every character, and draw a box for it.
        if (font.style, font.weight) == ("normal", 400) and "Last" not in font.name
    ]
    for family in dict.fromkeys([*families, *sorted(fallbacks)]):
        if not missing:
            break
        try:
            font = font_manager.get_font(
                font_manager.findfont(font_manager.FontProperties(family=[family]))
            )
        except (OSError, RuntimeError):  # A damaged font, or one of bitmaps only.
            continue
        if found := {char for char in missing if font.get_char_index(ord(char))}:
            missing -= found
            families += [family] * (family not in families)
    escapes = {ord(char): ascii(char)[1:-1] for char in missing}
    return [text.translate(escapes) for text in texts], families
