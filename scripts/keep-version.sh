#!/usr/bin/env bash
# Keeps this version's install script, and a history that it stored, for later versions to be tested against.
source "$(dirname "$0")/common.sh"

version=$(extension_version)
script=mysql_cdc--$version.sql
[[ ! -e sql/released/$script ]] || die "Version $version is kept already, and must not change. Raise the version first."

scripts/setup.sh test
scripts/build.sh
scripts/install.sh
PYTHONDONTWRITEBYTECODE=1 PYTHONPATH=tests/e2e /usr/bin/python3 tests/stored/make.py "tests/stored/$version"
install -D -m 644 "$TARGET/extension/$script" "sql/released/$script"
