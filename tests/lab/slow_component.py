"""Builds a small WebAssembly component that takes gigabytes to compile."""

_I32, _EMPTY = b"\x7f", b"\x40"
_BLOCK, _END, _BR_IF, _LOCAL_GET, _LOCAL_SET = b"\x02", b"\x0b", b"\x0d", b"\x20", b"\x21"


def slow_component(locals_: int = 20_000, blocks: int = 10_000) -> bytes:
    """Its one function keeps every local alive across every branch."""
    branch = _BLOCK + _EMPTY + _LOCAL_GET + b"\0" + _BR_IF + b"\0" + _END
    uses = b"".join(_LOCAL_GET + _number(it) + _LOCAL_SET + b"\0" for it in range(locals_))
    body = b"\1" + _number(locals_) + _I32 + branch * blocks + uses + _END
    sections = {1: b"\1\x60\1" + _I32 + b"\0", 3: b"\1\0", 10: b"\1" + _sized(body)}
    module = b"\0asm\1\0\0\0" + b"".join(bytes([key]) + _sized(it) for key, it in sections.items())
    return b"\0asm\x0d\0\1\0" + b"\1" + _sized(module)


def _sized(content: bytes) -> bytes:
    return _number(len(content)) + content


def _number(value: int) -> bytes:
    """Unsigned LEB128."""
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _number(value >> 7)
