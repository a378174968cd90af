"""Seeded random values of every column type, as SQL literals, with the ends of each range favoured."""

import json
import math
import struct
from functools import partial

from .settings import MARIADBS

ALPHABETS = ["az AZ09", "'\"\\%_\n\t\r\x1a", "éÿßØ€Š", "жЩґ", "日本語ｱ한", "😀𝄞", "\0 "]
CHARSETS = "ascii latin1 latin2 cp1251 koi8r greek utf8 utf8mb4 ucs2 utf16 utf16le utf32 sjis ujis gbk euckr big5"
LABELS = [f"l{n}" for n in range(300)]


def _between(dice, low, high):
    any_size = min(high, max(low, dice.choice([-1, 1]) * dice.getrandbits(dice.randint(1, 64))))
    return dice.choice([low, high, any_size, dice.randint(low, high), dice.randint(low, high)])


def _integer(low, high, dice):
    return str(_between(dice, low, high))


def _digits(dice, count):
    return "".join(dice.choices(dice.choice(["0123456789", "0123456789", "0", "9", "0001"]), k=count))


def _decimal(precision, scale, dice):
    whole = _digits(dice, dice.randint(0, precision - scale))
    return f"'{dice.choice(['', '-'])}{whole or 0}.{_digits(dice, scale) or 0}'"


def _finite(layout, dice):
    while not math.isfinite(value := struct.unpack(layout, dice.randbytes(struct.calcsize(layout)))[0]):
        pass
    return dice.choice([value, value, round(dice.uniform(-1000, 1000), dice.randrange(4))])


def _float(layout, dice):
    return f"{_finite(layout, dice):.17e}"


def _clock(dice, hours, places):
    clock = f"{_between(dice, 0, hours):02}:{_between(dice, 0, 59):02}:{_between(dice, 0, 59):02}"
    return f"{clock}.{_digits(dice, places)}" if places else clock


def _day(dice):
    return f"{_between(dice, 1, 9999):04}-{_between(dice, 0, 12):02}-{_between(dice, 0, 28):02}"


def _datetime(places, dice):
    return f"'{_day(dice)} {_clock(dice, 23, places)}'"


def _timestamp(places, dice):
    day = f"{_between(dice, 1971, 2037)}-{dice.randint(1, 12)}-{dice.randint(1, 28)}"
    return dice.choice([f"'{day} {_clock(dice, 23, places)}'"] * 9 + ["'0000-00-00 00:00:00'"])


def _time(places, dice):
    return f"'{dice.choice(['', '-'])}{_clock(dice, dice.choice([0, 837]), places)}'"


def _string(dice, length):
    return "".join(dice.choices("".join(dice.sample(ALPHABETS, 2)), k=_between(dice, 0, length)))


def _utf8(text):
    return f"CONVERT(X'{text.encode().hex()}' USING utf8mb4)"


def _text(length, dice):
    return _utf8(_string(dice, length))


def _bytes(length, dice):
    return f"X'{dice.randbytes(_between(dice, 0, length)).hex()}'"


def _document(dice, depth):
    match dice.randrange(7 if depth else 4):
        case 0:
            return dice.choice([None, True, False])
        case 1:
            return _between(dice, -(2**63), 2**64 - 1)
        case 2:
            return _finite("d", dice)
        case 3:
            return _string(dice, 200)
        case 4:
            return [_document(dice, depth - 1) for _ in range(dice.randrange(6))]
    keys = (_string(dice, 4).replace("\0", "") for _ in range(dice.choice([0, 3, 5, 40 if depth == 1 else 2])))
    return {key: _document(dice, depth - 1) for key in keys}


def _hex_groups(separator, sizes, dice):
    return "'" + separator.join(dice.choice([dice.randbytes(size), bytes(size)]).hex() for size in sizes) + "'"


def column_types(flavor, dice):
    """Each type's declaration, and the function that draws a value of it from dice."""
    types = {"YEAR": partial(_integer, 1900, 2155), "FLOAT": partial(_float, "f"), "DOUBLE": partial(_float, "d")}
    for name, bits in {"TINYINT": 8, "SMALLINT": 16, "MEDIUMINT": 24, "INT": 32, "BIGINT": 64}.items():
        types[name] = partial(_integer, -(2 ** (bits - 1)), 2 ** (bits - 1) - 1)
        types[f"{name} UNSIGNED"] = partial(_integer, 0, 2**bits - 1)
    for bits in (1, dice.randint(2, 63), 64):
        types[f"BIT({bits})"] = partial(_integer, 0, 2**bits - 1)
    for precision, scale in [
        (65, 30),
        (65, 0),
        (30, 30),
        *((p, dice.randint(0, p)) for p in dice.sample(range(1, 31), 5)),
    ]:
        types[f"DECIMAL({precision},{scale})"] = partial(_decimal, precision, scale)
    types["DATE"] = lambda dice: f"'{_day(dice)}'"
    for places in range(7):
        types[f"DATETIME({places})"] = partial(_datetime, places)
        types[f"TIMESTAMP({places})"] = partial(_timestamp, places)
        types[f"TIME({places})"] = partial(_time, places)
    for charset in CHARSETS.split():
        types[f"{dice.choice(['CHAR', 'VARCHAR'])}(12) CHARACTER SET {charset}"] = partial(_text, 12)
    for name, length in {"CHAR(100)": 100, "VARCHAR(300)": 300, "TINYTEXT": 60, "TEXT": 400, "LONGTEXT": 400}.items():
        types[f"{name} CHARACTER SET utf8mb4"] = partial(_text, length)
    for name, length in {"BINARY(7)": 7, "VARBINARY(300)": 300, "TINYBLOB": 255, "MEDIUMBLOB": 3000}.items():
        types[name] = partial(_bytes, length)
    types[f"ENUM{tuple(LABELS)}"] = partial(_integer, 1, len(LABELS))
    types[f"SET{tuple(LABELS[:63])}"] = partial(_integer, 0, 2**63 - 1)
    types["GEOMETRY"] = lambda dice: f"POINT({_float('f', dice)}, {_float('f', dice)})"
    types["JSON"] = lambda dice: _utf8(json.dumps(_document(dice, 3)))
    if flavor in ("mysql96", "mariadb118"):
        types["VECTOR(3)"] = lambda dice: f"X'{struct.pack('<3f', *(_finite('f', dice) for _ in range(3))).hex()}'"
    if flavor in MARIADBS:
        types["UUID"] = partial(_hex_groups, "-", [4, 2, 2, 2, 6])
        types["INET6"] = partial(_hex_groups, ":", [2] * 8)
        types["INET4"] = lambda dice: "'" + ".".join(map(str, dice.randbytes(4))) + "'"
    return types


def random_values(flavor, dice, rows=40):
    """Steps for a table with a column of each type: the first fills it, and the others change it."""
    types = column_types(flavor, dice)

    def values():
        return ["NULL" if dice.random() < 0.1 else draw(dice) for draw in types.values()]

    def insert(ids):
        return "INSERT INTO sample VALUES " + ", ".join(f"({key}, {', '.join(values())})" for key in ids)

    def update(key):
        assignments = dice.sample([f"c{n} = {value}" for n, value in enumerate(values())], dice.randint(1, len(types)))
        return f"UPDATE sample SET {', '.join(assignments)} WHERE id = {key}"

    columns = ", ".join(f"c{n} {declaration} NULL" for n, declaration in enumerate(types))
    return [
        ["SET sql_mode = ''", f"CREATE TABLE sample (id INT PRIMARY KEY, {columns})", insert(range(rows))],
        [insert(range(rows, 2 * rows))],
        [*map(update, dice.sample(range(2 * rows), rows)), "DELETE FROM sample WHERE id % 5 = 0"],
    ]
