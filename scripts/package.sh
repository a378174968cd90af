#!/usr/bin/env bash
# Packs what build.sh made into target/package: a tarball, and a .deb if PG_CONFIG names Debian's or Ubuntu's Postgres.
source "$(dirname "$0")/common.sh"
umask 022

major=$(postgres_major)
version=$(extension_version)
out=$TARGET/package
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT

# Arguments: the folders for the library, for the SQL, and for the licence.
lay_out() {
  mkdir -p "$@"
  install -s -m 644 "$TARGET/release/libmysql_cdc.so" "$1/mysql_cdc.so"
  install -m 644 "$TARGET"/extension/* "$2"
  install -m 644 LICENSE "$3/copyright"
}

# It holds no entry for a folder, so that unpacking it leaves the owners and modes of Postgres's own alone.
pack_tarball() {
  local file
  file=$out/mysql_cdc-$version-pg$major-$(uname -s | tr '[:upper:]' '[:lower:]')-$(uname -m).tar.gz
  lay_out "$stage"/tar/{lib,extension,doc}
  (cd "$stage/tar" && tar -czf "$file" --owner=0 --group=0 --numeric-owner -- */*)
  echo "Packed $file"
}

pack_deb() {
  local name=postgresql-$major-mysql-cdc architecture root libraries
  has dpkg-shlibdeps || die "dpkg-shlibdeps was not found. 'make setup' installs it."
  architecture=$(dpkg --print-architecture)
  # dpkg-shlibdeps works only in the layout of a source package.
  root=$stage/debian/$name
  lay_out "$root"/usr/{"lib/postgresql/$major/lib","share/postgresql/$major/extension","share/doc/$name"}
  mkdir "$root/DEBIAN"
  touch "$stage/debian/control"
  libraries=$(cd "$stage" && dpkg-shlibdeps -O --warnings=0 "$root/usr/lib/postgresql/$major/lib/mysql_cdc.so")
  cat >"$root/DEBIAN/control" <<END
Package: $name
Version: $version
Architecture: $architecture
Maintainer: ${DEBFULLNAME:-The mysql_cdc maintainers}${DEBEMAIL:+ <$DEBEMAIL>}
Installed-Size: $(du -sk "$root/usr" | cut -f1)
Depends: postgresql-$major, ${libraries#shlibs:Depends=}
Section: database
Priority: optional
Description: time travel for MySQL and MariaDB, inside PostgreSQL $major
 This extension tails a binlog into a history table. It reads any table as it
 stood at a past commit, follows every change, and writes the script that
 undoes an accident.
END
  local file=$out/${name}_${version}_$architecture.deb
  dpkg-deb --root-owner-group -Zgzip --build "$root" "$file" >/dev/null
  echo "Packed $file"
}

mkdir -p "$out"
out=$(realpath "$out")
pack_tarball
if [[ $("$PG_CONFIG" --pkglibdir) == */usr/lib/postgresql/$major/lib ]]; then
  pack_deb
else
  echo "No .deb: $PG_CONFIG names a Postgres that is not laid out as Debian's."
fi
