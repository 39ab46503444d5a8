"""From bytes to text."""

_UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be")


def encoding_of(content: bytes, code_page: str) -> str:
    """A form of Unicode, or the code page. A few accented letters are too little to choose among all code pages."""
    if content.isascii() and b"\0" not in content:  # UTF-16 has zero bytes.
        return "ascii"
    import chardet  # Slow to load.

    detected = chardet.detect(content, max_bytes=len(content) + 1, include_encodings=[*_UNICODE, code_page])
    return detected["encoding"] or code_page


def decoded(content: bytes, code_page: str) -> str:
    return content.decode(encoding_of(content, code_page), errors="replace")
