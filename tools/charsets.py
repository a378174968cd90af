"""Asks real servers what their character sets mean, and writes crates/model/src/charset/tables.bin.

    tools/charsets.py --port 3384 --port 3311

Give a MySQL and a MariaDB at least, as each has collations that the other lacks. They listen on 127.0.0.1 and let
`root` in with no password. Where they disagree the first one wins, and the difference is printed.
crates/model/src/charset/table.rs describes the file.
"""

import argparse
import struct
import subprocess
import zlib
from dataclasses import dataclass, field
from pathlib import Path

OUTPUT = Path(__file__).parent.parent / "crates/model/src/charset/tables.bin"
NEEDS_NO_TABLE = {"binary", "ucs2", "utf16", "utf16le", "utf32", "utf8mb3", "utf8mb4"}
BYTE, HIGH, DIGIT = range(256), range(0x81, 0xFF), range(0x30, 0x3A)
SHAPES = [[BYTE], [range(0x80, 256), BYTE], [range(0x8F, 0x90), BYTE, BYTE], [HIGH, DIGIT, HIGH, DIGIT]]
FIRST_OF_FOUR_BYTES = 1 << 24
SESSION = "SET sql_mode = '', group_concat_max_len = 65536;"


@dataclass
class Charset:
    max_bytes: int
    collations: set[int] = field(default_factory=set)
    decoding: dict[int, int] = field(default_factory=dict)
    encoding: dict[int, int] = field(default_factory=dict)


def query(port: int, sql: str) -> list[list[str]]:
    command = ["mariadb", "--no-defaults", "-h127.0.0.1", f"-P{port}", "-uroot", "-N"]
    answer = subprocess.run(command, input=SESSION + sql, stdout=subprocess.PIPE, text=True, check=True)
    return [line.split("\t") for line in answer.stdout.splitlines()]


def convert(port: int, shape: list[range], source: str, target: str) -> list[tuple[bytes, bytes]]:
    """Each string of that shape that is one character, with what it becomes, unless that is a stand-in `?`."""
    digits = [" UNION ALL ".join(f"SELECT {byte} b" for byte in place) for place in shape]
    tables = ", ".join(f"({rows}) t{index}" for index, rows in enumerate(digits))
    raw = f"CHAR({', '.join(f't{index}.b' for index in range(len(shape)))})"
    text = f"CONVERT({raw} USING {source})"
    rows = query(
        port,
        f"SELECT HEX({raw}), HEX(CONVERT({text} USING {target})) FROM {tables}"
        f" WHERE CHAR_LENGTH({text}) = 1 AND HEX({text}) = HEX({raw})",
    )
    pairs = ((bytes.fromhex(before), bytes.fromhex(after)) for before, after in rows)
    return [pair for pair in pairs if pair[1].lstrip(b"\0") != b"?" or pair[0].lstrip(b"\0") == b"?"]


def code(raw: bytes) -> int:
    if len(raw) < len(SHAPES):
        return int.from_bytes(raw, "big")
    index = 0
    for byte, place in zip(raw, SHAPES[-1], strict=True):
        index = index * len(place) + place.index(byte)
    return FIRST_OF_FOUR_BYTES + index


def read_tables(port: int, name: str, max_bytes: int) -> tuple[dict[int, int], dict[int, int]]:
    decoding = {
        code(raw): int.from_bytes(character, "big")
        for shape in SHAPES[:max_bytes]
        for raw, character in convert(port, shape, name, "utf32")
        # tis620 has U+FFFD in its holes.
        if len(character) == 4 and (max_bytes > 1 or int.from_bytes(character, "big") != 0xFFFD)
    }
    decoding = {key: point for key, point in decoding.items() if not 0xD800 <= point < 0xE000}
    lowest = {point: key for key, point in sorted(decoding.items(), reverse=True)}
    stored = {int.from_bytes(point, "big"): code(raw) for point, raw in convert(port, [BYTE, BYTE], "ucs2", name)}
    return decoding, {point: key for point, key in stored.items() if key in decoding and lowest.get(point) != key}


def read_server(port: int, charsets: dict[str, Charset]) -> None:
    mariadb = "MariaDB" in query(port, "SELECT VERSION()")[0][0]
    collations = "collation_character_set_applicability" if mariadb else "collations"
    for spelled, max_bytes, ids in query(
        port,
        "SELECT character_set_name, MAX(maxlen), GROUP_CONCAT(id) FROM information_schema.character_sets"
        f" JOIN information_schema.{collations} USING (character_set_name) GROUP BY 1",
    ):
        name = "utf8mb3" if spelled == "utf8" else spelled
        charset = charsets.setdefault(name, Charset(int(max_bytes)))
        charset.collations.update(map(int, ids.split(",")))
        if name in NEEDS_NO_TABLE:
            continue
        decoding, encoding = read_tables(port, name, charset.max_bytes)
        if not charset.decoding:
            charset.decoding, charset.encoding = decoding, encoding
        for what, kept, found in ("reads", charset.decoding, decoding), ("writes", charset.encoding, encoding):
            if differing := sorted({key for key, _ in kept.items() ^ found.items()}):
                print(f"port {port} {what} {len(differing)} of {name} otherwise:", *map(hex, differing[:20]))


def pack_runs(mapping: dict[int, int]) -> bytes:
    runs: list[list[int]] = []
    last_key = last_value = 0
    for key, value in sorted(mapping.items()):
        if runs and (key, value) == (last_key + 1, last_value + 1):
            runs[-1][2] += 1
        else:
            runs.append([key - last_key, value - last_value, 0])
        last_key, last_value = key, value
    return sized(zlib.compress(b"".join(struct.pack("<3i", *run) for run in runs), 9))


def sized(data: bytes) -> bytes:
    return struct.pack("<I", len(data)) + data


def pack(name: str, charset: Charset) -> bytes:
    ids = b"".join(struct.pack("<H", number) for number in sorted(charset.collations))
    head = sized(name.encode()) + sized(bytes([charset.max_bytes])) + sized(ids)
    return head + pack_runs(charset.decoding) + pack_runs(charset.encoding)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--port", type=int, action="append", required=True)
    charsets: dict[str, Charset] = {}
    for port in parser.parse_args().port:
        read_server(port, charsets)
    ids = [number for charset in charsets.values() for number in charset.collations]
    if len(ids) != len(set(ids)):
        raise SystemExit("the servers give one collation number to two character sets")
    OUTPUT.write_bytes(b"".join(pack(name, charset) for name, charset in sorted(charsets.items())))


if __name__ == "__main__":
    main()
