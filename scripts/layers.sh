#!/usr/bin/env bash
# Checks that imports point one way, and that Postgres, the network and `unsafe` each stay in their own folder.
source "$(dirname "$0")/common.sh"

# Each folder of src, and the others that it may import.
declare -A BELOW=(
  [pg]='source sink render capture binlog ddl model'
  [source]='capture binlog ddl model'
  [sink]='model'
  [render]='capture binlog ddl model'
  [capture]='binlog ddl model'
  [binlog]='model'
  [ddl]='model'
  [model]=''
)
# Crates that only one folder may use.
declare -A OWNER=([pgrx]=pg [mysql_async]=source [mysql_common]=source [tokio]=source)

status=0

# Reports the lines that match a pattern, comments apart. The other arguments are grep's.
forbid() {
  local rule=$1 pattern=$2 found
  shift 2
  found=$(grep -rnHP --include='*.rs' "^(?!\s*//).*(?:$pattern)" "$@") || (($? == 1)) || die "Cannot search $*"
  [[ -n $found ]] || return 0
  printf '%s\n%s\n\n' "$rule" "$found" >&2
  status=1
}

for path in src/*; do
  layer=${path#src/}
  [[ $layer != lib.rs ]] || continue
  [[ -v BELOW[$layer] ]] || die "$path is in no layer. Give it a place in $0 and docs/architecture.md."
  allowed="$layer${BELOW[$layer]:+ ${BELOW[$layer]}}"
  forbid "$path may import only these, each as crate::NAME: $allowed" "\bcrate::(?!(${allowed// /|})\b)" "$path"
  for crate in "${!OWNER[@]}"; do
    [[ ${OWNER[$crate]} == "$layer" ]] || forbid "Only src/${OWNER[$crate]} may use $crate." "\b$crate\b" "$path"
  done
done

# Within src/pg, each part may import only those after it. ffi/entry, where Postgres calls in, stands above them all.
parts=(api worker sink fdw read board store errand ffi fault)
for path in src/pg/*; do
  part=$(basename "$path" .rs)
  [[ $part != mod ]] || continue
  [[ " ${parts[*]} " == *" $part "* ]] || die "$path has no place in the order of src/pg. Give it one in $0."
  below=" ${parts[*]}"
  below=$part${below#*" $part"}
  rule="$path may import only these, each as pg::NAME: $below"
  forbid "$rule" "\bpg::(?!(${below// /|})\b)" --exclude-dir=entry "$path"
  [[ -f $path ]] || path+=/mod.rs
  forbid "$rule" "^use super::(?!(${below// /|})\b)" "$path"
done

# A path that climbs to the root would get round the above.
while read -r file; do
  module=${file%/mod.rs}
  depth=${module//[^\/]/}
  forbid "Name another folder as crate::NAME." "(super::){${#depth}}" "$file"
done < <(grep -rl --include='*.rs' 'super::' src)

# The compiler finds the `unsafe` itself, as long as the lint is on and is lifted for ffi alone.
mentions=$(grep -rn --include='*.rs' unsafe_code src | grep -v ^src/pg/ffi/) || true
[[ $(wc -l <<<"$mentions") == 2 &&
  $(<src/lib.rs) == *'#![deny(unsafe_code)]'* && $(<src/pg/mod.rs) == *$'#[allow(unsafe_code)]\nmod ffi;'* ]] ||
  die "src/lib.rs must deny unsafe_code, and only src/pg/ffi may be exempt." "$mentions"

exit "$status"
