"""Stream a text file, plain or compressed, in blocks of whole lines and within limits."""

import bz2
import gzip
import io
import zlib
from collections.abc import Iterator
from typing import Any

from rlplug.data.dataset import Source
from rlplug_core.errors import UsageError, describe

_MIB = 2**20
BLOCK = 4 * _MIB
LONGEST_LINE = 16 * _MIB
# A compressed file may grow to this many times its size, or to the floor if that is more.
MOST_GROWTH, GROWTH_FLOOR = 200, 256 * _MIB

_UNPACKERS: dict[bytes, Any] = {b"\x1f\x8b\x08": gzip.open, b"BZh": bz2.open}


def text_blocks(
    source: Source, encoding: str = "utf-8-sig", *, quote: str = "", whole_lines: bool = True
) -> Iterator[str]:
    """The file's text, with "\\n" for each line end. It reports progress as it goes.

    No block ends inside a line, unless `whole_lines` is off, or between a pair of `quote`.
    """
    path, size, taken = source.path, max(source.path.stat().st_size, 1), 0
    most = max(MOST_GROWTH * size, GROWTH_FLOOR)
    with path.open("rb") as raw:
        unpack = _UNPACKERS.get(raw.peek(3)[:3])
        try:
            text = io.TextIOWrapper(unpack(raw) if unpack else raw, encoding)
            while block := text.read(BLOCK):
                if len(block) == BLOCK and block.isspace():
                    raise UsageError(f"{path} has over {BLOCK // _MIB} MiB of blank lines.")
                if whole_lines:
                    block += _rest_of_line(text, source)
                if quote and block.count(quote) % 2:
                    block += _through_quote(text, quote, source)
                if (taken := taken + len(block)) > most and unpack:
                    raise UsageError(
                        f"{path} unpacks to over {most // _MIB:,} MiB, the limit for a file of "
                        "its size. If it really is that large, unpack it first."
                    )
                yield block
                source.progress(min(raw.tell() / size, 1.0) if raw.seekable() else 0.0)
        except UnicodeError as error:
            raise UsageError(
                f"{path} is not {encoding.removesuffix('-sig')} text. Save it as UTF-8."
            ) from error
        except (EOFError, zlib.error) as error:
            raise UsageError(f"{path} is cut short or damaged: {describe(error)}.") from None


def _rest_of_line(text: io.TextIOBase, source: Source) -> str:
    if len(rest := text.readline(LONGEST_LINE)) == LONGEST_LINE:
        raise UsageError(f"{source.path} has a line longer than {LONGEST_LINE // _MIB} MiB.")
    return rest


def _through_quote(text: io.TextIOBase, quote: str, source: Source) -> str:
    """The lines up to the one that closes an open quote. A stray quote costs one more block."""
    lines, taken = [], 0
    while taken < BLOCK and (line := _rest_of_line(text, source)):
        lines.append(line)
        taken += len(line)
        if line.count(quote) % 2:
            break
    return "".join(lines)
