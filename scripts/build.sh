#!/usr/bin/env bash
# Makes the release build, and gathers the extension's SQL files in target/extension. Arguments go to cargo.
source "$(dirname "$0")/common.sh"
shopt -s nullglob
LC_COLLATE=C

prepare_cargo
cargo build --release --locked --package mysql_cdc --features "$PG_FEATURE" "$@"

version=$(extension_version)
topics=(sql/[0-9]*.sql)
((${#topics[@]})) || die "sql/ holds no numbered files."
rm -rf "$TARGET/extension"
mkdir -p "$TARGET/extension"
cp mysql_cdc.control sql/{,released/}mysql_cdc--*.sql "$TARGET/extension"
# Unlike cat, awk ends each file's last line.
awk 1 "${topics[@]}" >"$TARGET/extension/mysql_cdc--$version.sql"
