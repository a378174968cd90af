"""A shop's `orders` table and its traffic. All values come from a hash of the id, so each run makes the same rows."""

from support.client import Client

WORD_LIST = """
    acorn alder amber ash aspen autumn badger bay beech birch bramble brook canyon cedar cherry cliff clover coral
    crane creek dawn dune eagle elm falcon fern field finch forest fox garden glen granite grove harbour hawthorn
    hazel heron hill holly ivy juniper lake larch laurel linden maple marsh meadow mill moss oak orchard otter pine
    poplar quarry ridge river spring stone summit valley willow"""
WORDS = WORD_LIST.split()
DOMAINS = ["example.com", "example.com", "example.org", "example.net", "mail.example.com", "post.example.org"]
STREETS = ["Street", "Street", "Road", "Road", "Avenue", "Lane", "Drive", "Way", "Court", "Boulevard"]
TOWNS = ["ton", "ville", "ford", "field", "bury", "port", " Falls", " Heights"]
CUSTOMERS = 200_000


def digest(kind: str, number: str) -> str:
    return f"SHA2(CONCAT('1/{kind}/', {number}), 256)"


def dice(source: str, nth: int, sides: int | str) -> str:
    """From 0 to `sides` - 1. A digest has ten independent throws."""
    return f"(CAST(CONV(SUBSTR({source}, {1 + 6 * nth}, 6), 16, 10) AS SIGNED) % {sides})"


def pick(source: str, nth: int, words: list[str]) -> str:
    return f"ELT(1 + {dice(source, nth, len(words))}, {', '.join(map(repr, words))})"


def clock(number: str, source: str) -> str:
    """An order is placed every two seconds or so."""
    microseconds = f"{number} * 2000000 + {dice(source, 9, 2_000_000)}"
    return f"TIMESTAMP '2025-01-01 00:00:00' + INTERVAL ({microseconds}) MICROSECOND"


def order_values(number: str, status: str) -> str:
    """From the digests `o` of the order and `c` of its customer, who keeps one currency, e-mail and address."""
    names = [word.title() for word in WORDS]
    item = f"JSON_OBJECT('sku', CONCAT('SKU-', 10000 + {dice('o', 3, 5000)}), 'qty', 1 + {dice('o', 4, 3)})"
    return f"""{number}, 1 + {dice("o", 0, CUSTOMERS)}, '{status}', (499 + {dice("o", 1, 30_000)}) / 100,
        {pick("c", 0, ["USD", "USD", "USD", "EUR", "EUR", "GBP", "CAD"])},
        CONCAT({pick("c", 1, WORDS)}, '.', {pick("c", 2, WORDS)}, {dice("c", 3, 1000)}, '@', {pick("c", 4, DOMAINS)}),
        CONCAT(1 + {dice("c", 5, 2000)}, ' ', {pick("c", 6, names)}, ' ', {pick("c", 7, STREETS)}, ', ',
               {pick("c", 8, names)}, {pick("c", 9, TOWNS)}, ' ', 10000 + {dice("c", 9, 89_989)}),
        JSON_OBJECT('channel', {pick("o", 2, ["web", "web", "ios", "android"])},
                    'payment', CONCAT('pay_', SUBSTR(o, 31, 16)), 'items', JSON_ARRAY({item})),
        {clock(number, "o")}, {clock(number, "o")}"""


def open_orders(mysql: Client, rows: int) -> None:
    """Creates `orders`, with ids from 1 to `rows`, all delivered."""
    mysql.run("""CREATE TABLE orders (
        id BIGINT PRIMARY KEY, customer_id INT NOT NULL,
        status ENUM('placed', 'paid', 'shipped', 'delivered', 'refunded') NOT NULL,
        total DECIMAL(10, 2) NOT NULL, currency CHAR(3) NOT NULL, email VARCHAR(120) NOT NULL,
        address VARCHAR(255) NOT NULL, details JSON NOT NULL,
        created_at DATETIME(6) NOT NULL, updated_at DATETIME(6) NOT NULL)""")
    digits = "(" + " UNION ALL ".join(f"SELECT {digit} d" for digit in range(10)) + ")"
    for first in range(1, rows + 1, 1000):
        numbers = f"SELECT {first} + 100 * a.d + 10 * b.d + c.d n FROM {digits} a, {digits} b, {digits} c"
        ids = f"{numbers} HAVING n <= {rows} ORDER BY n"
        # A LIMIT makes MySQL work out each digest once.
        placed = f"SELECT n, {digest('order', 'n')} o FROM ({ids}) ids LIMIT 1000"
        known = f"SELECT n, o, {digest('customer', dice('o', 0, CUSTOMERS))} c FROM ({placed}) placed LIMIT 1000"
        mysql.run(f"INSERT INTO orders SELECT {order_values('n', 'delivered')} FROM ({known}) known")


def order_traffic(mysql: Client, orders: int) -> int:
    """Places that many orders, one in each transaction, and returns the number of changes: some 3.8 for each order.

    The same transaction moves recent orders on: each is paid within about 100 orders and shipped within 2,000, and
    two in three are delivered within 8,000. One transaction in five also refunds any order at all.
    """

    def move(window: int, before: str, after: str, also: str = "", only: str = "TRUE") -> str:
        """Goes through the orders of the window before this one, each once, in a shuffled order."""
        return f"""UPDATE orders SET status = '{after}', updated_at = moment {also}
                   WHERE id = (next_id DIV {window} - 1) * {window} + next_id * 2654435761 % {window}
                     AND status = '{before}' AND {only};
                   SET changes = changes + ROW_COUNT();"""

    tracking_number = f"CONCAT('TR', 100000000 + {dice('luck', 0, 16_000_000)})"
    tracking = f", details = JSON_SET(details, '$.tracking', {tracking_number})"
    procedure = f"""CREATE PROCEDURE order_traffic(next_id BIGINT, last_id BIGINT, OUT changes BIGINT) BEGIN
        DECLARE o, c, luck CHAR(64);
        DECLARE moment DATETIME(6);
        SET changes = 0;
        WHILE next_id <= last_id DO
            SET o = {digest("order", "next_id")}, c = {digest("customer", dice("o", 0, CUSTOMERS))};
            SET luck = {digest("luck", "next_id")}, moment = {clock("next_id", "luck")}, changes = changes + 1;
            START TRANSACTION;
            INSERT INTO orders VALUES ({order_values("next_id", "placed")});
            {move(64, "placed", "paid")}
            {move(1024, "paid", "shipped", also=tracking)}
            {move(4096, "shipped", "delivered", only="id % 3 > 0")}
            IF {dice("luck", 1, 5)} = 0 THEN
                UPDATE orders SET status = 'refunded', updated_at = moment
                WHERE id = 1 + {dice("luck", 2, "(next_id - 1)")};
                SET changes = changes + ROW_COUNT();
            END IF;
            COMMIT;
            SET next_id = next_id + 1;
        END WHILE;
    END"""
    last = mysql.one("SELECT COALESCE(MAX(id), 0) FROM orders")
    mysql.run(
        "SET sql_log_bin = 0",
        "DROP PROCEDURE IF EXISTS order_traffic",
        procedure,
        "SET sql_log_bin = 1",
        f"CALL order_traffic({last + 1}, {last + orders}, @changes)",
    )
    return int(mysql.one("SELECT @changes"))
