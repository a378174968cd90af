"""The Rust tests of tests/servers, run from here so that each server is started once."""

import os

from support.machine import run
from support.settings import AVAILABLE, ROOT, WITH_ONE_MARIADB


def test_the_library_against_real_servers(servers):
    named = ",".join(f"{flavor}={servers.shared(flavor).port}" for flavor in WITH_ONE_MARIADB if flavor in AVAILABLE)
    command = ["cargo", "test", "--locked", "--package", "mysql_cdc_server_tests"]
    run(*command, cwd=ROOT, env=os.environ | {"MYSQL_CDC_SERVERS": named})
