#!/usr/bin/env bash
# Installs the extension and times it beside its rivals. bench/__init__.py lists the switches.
source "$(dirname "$0")/common.sh"

# The standard output is the table alone.
{
  scripts/setup.sh bench
  scripts/build.sh
  scripts/install.sh
} >&2
PYTHONDONTWRITEBYTECODE=1 PYTHONPATH=tests/e2e exec /usr/bin/python3 -m bench
