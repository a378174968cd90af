#!/usr/bin/env bash
# Copies what build.sh made into the Postgres that PG_CONFIG names, or below DESTDIR for a package.
source "$(dirname "$0")/common.sh"

# A running Postgres has the old library mapped, and would crash if its bytes changed: so copy beside it, and rename.
place() {
  local mode=$1 from=$2 to=${DESTDIR:-}$3 folder with=()
  folder=$(dirname "$to")
  { mkdir -p "$folder" 2>/dev/null && [[ -w $folder ]]; } || with=(as_root)
  "${with[@]}" mkdir -p "$folder"
  "${with[@]}" install -m "$mode" "$from" "$to.new"
  "${with[@]}" mv -f "$to.new" "$to"
  echo "Installed $to"
}

place 755 "$TARGET/release/libmysql_cdc.so" "$("$PG_CONFIG" --pkglibdir)/mysql_cdc.so"
for file in "$TARGET"/extension/*; do
  place 644 "$file" "$("$PG_CONFIG" --sharedir)/extension/${file##*/}"
done
