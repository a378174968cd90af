#!/usr/bin/env bash
# A tour on throwaway servers. With MYSQL_CDC_DEMO_SOURCE, it captures that server instead, which it only reads.
# shellcheck source=../scripts/common.sh
source "$(dirname "$0")/../scripts/common.sh"

# Only psql gets the URL, through its environment.
source_url=${MYSQL_CDC_DEMO_SOURCE:-}
unset MYSQL_CDC_DEMO_SOURCE
mariadb_pid=

say() {
  printf '\n== %s\n\n' "$*"
}

free_port() {
  perl -MIO::Socket::INET -e 'print IO::Socket::INET->new(Listen => 1, LocalAddr => "127.0.0.1")->sockport'
}

# Postgres refuses to run as root.
postgres_tool() {
  local with=()
  ((EUID != 0)) || with=(runuser -u nobody --)
  (cd "$scratch/postgres" && "${with[@]}" "$postgres_bin/$1" "${@:2}")
}

start_postgres() {
  mkdir -m 700 "$scratch/postgres"
  ((EUID != 0)) || chown nobody "$scratch/postgres"
  postgres_tool initdb -D data -U postgres -A trust -E UTF8 --locale=C.UTF-8 --no-sync >/dev/null
  postgres_port=$(free_port)
  printf '%s\n' "port = $postgres_port" "listen_addresses = ''" "unix_socket_directories = '$scratch/postgres'" \
    "shared_preload_libraries = 'mysql_cdc'" >>"$scratch/postgres/data/postgresql.conf"
  postgres_tool pg_ctl -D data -l log -w start >/dev/null || die "$(tail "$scratch/postgres/log")"
}

sql() {
  PGCLIENTENCODING=UTF8 "$postgres_bin/psql" -X -q -h "$scratch/postgres" -p "$postgres_port" -U postgres -d postgres "$@"
}

script() {
  sql -v ON_ERROR_STOP=1 -P pager=off -P footer=off "$@"
}

shop() {
  mariadb --no-defaults --protocol=socket --socket="$scratch/mariadb/sock" --user=root "$@"
}

mariadb_is_up() {
  kill -0 "$mariadb_pid" 2>/dev/null || die "MariaDB did not start:" "$(tail "$scratch/mariadb/log")"
  shop -e 'DO 0' 2>/dev/null
}

start_mariadb() {
  local home=$scratch/mariadb password port
  local options=(--no-defaults --datadir="$home/data" --skip-name-resolve)
  ((EUID != 0)) || options+=(--user=root)
  mkdir -m 700 "$home"
  mariadb-install-db "${options[@]}" --auth-root-authentication-method=normal --skip-test-db &>"$home/log" ||
    die "$(tail -40 "$home/log")"
  port=$(free_port)
  # In a session of its own, a Ctrl-C meant for psql does not reach it.
  setsid /usr/sbin/mariadbd "${options[@]}" --socket="$home/sock" --bind-address=127.0.0.1 --port="$port" \
    --log-bin=binlog --binlog-format=ROW --server-id=1 &>"$home/log" &
  mariadb_pid=$!
  until mariadb_is_up; do sleep 0.1; done

  password=$(od -An -N12 -tx1 /dev/urandom | tr -d ' \n')
  shop <<SQL
DROP USER IF EXISTS root@'127.0.0.1', root@'::1';
CREATE USER cdc IDENTIFIED BY '$password';
GRANT SELECT, REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO cdc;
SQL
  source_url=mysql://cdc:$password@127.0.0.1:$port/shop
}

clean_up() {
  trap '' INT TERM HUP
  [[ ! -f $scratch/postgres/data/postmaster.pid ]] || postgres_tool pg_ctl -D data -m immediate stop >/dev/null || true
  [[ -z $mariadb_pid ]] || { kill -KILL "$mariadb_pid" && wait "$mariadb_pid"; } 2>/dev/null || true
  rm -rf "$scratch"
}

capture() {
  MYSQL_CDC_DEMO_SOURCE=$source_url script -v name="$1" -f demo/capture.sql
}

look_around() {
  [[ -t 0 && -t 1 ]] || return 0
  say "Your turn. $1"
  printf '  %s\n' "${@:2}" ''
  trap : INT
  sql || true
  trap 'exit 130' INT
}

tour_of_the_shop() {
  say "A throwaway MariaDB holds a small shop"
  start_mariadb
  shop <demo/shop.sql
  shop --table shop -e 'SELECT * FROM customers; SELECT * FROM orders'

  say "Postgres captures it"
  capture shop
  script -c "SELECT mysql_cdc.sync()" -o /dev/null

  say "Business as usual, and then an accident"
  grep -v '^--' demo/accident.sql
  shop shop <demo/accident.sql
  script -f demo/tour.sql

  look_around 'Leave with \q, and the demo undoes the accident.' \
    "SELECT * FROM mysql_cdc.row_history('orders', 102);" \
    "SELECT * FROM mysql_cdc.diff('customers', 'earliest');" \
    "SET mysql_cdc.as_of = 'earliest'; SELECT * FROM shop.orders;"

  say "Undo it: undo_transaction writes the script, and the mariadb client runs it"
  script -At -f demo/undo.sql >"$scratch/undo.sql"
  # The script's opening comment says what it does.
  sed '/\*\//q' "$scratch/undo.sql"
  shop --table <"$scratch/undo.sql"

  say "The rows are back in MariaDB"
  shop --table shop -e 'SELECT * FROM customers; SELECT * FROM orders'
}

tour_of_your_server() {
  say "Postgres captures your server, and only reads it"
  capture mine
  script -f demo/your-server.sql
  look_around 'Change something in MySQL, and see it here. Leave with \q.' \
    "SELECT * FROM mysql_cdc.tables;" \
    "SELECT * FROM mysql_cdc.changes_since('1 minute ago') WHERE op <> 'snapshot' LIMIT 10;" \
    "SELECT * FROM mysql_cdc.as_of('db.table', '1 minute ago') LIMIT 10;"
}

scripts/setup.sh build
[[ -n $source_url ]] || scripts/setup.sh mariadb
scripts/build.sh
scripts/install.sh >/dev/null
postgres_bin=$("$PG_CONFIG" --bindir)

# AppArmor's profiles for MariaDB allow /tmp, and a socket's path must be short.
scratch=$(mktemp -d /tmp/mysql_cdc-demo.XXXXXX)
trap clean_up EXIT
trap 'exit 130' INT TERM HUP
chmod 711 "$scratch"
start_postgres

if [[ -n $source_url ]]; then tour_of_your_server; else tour_of_the_shop; fi
say "Done. The throwaway servers and their data are now removed."
