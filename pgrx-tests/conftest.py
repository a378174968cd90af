"""What needs a Postgres but no MySQL. It shares its harness with tests/e2e."""

import pytest

from support.machine import free_port
from support.postgres import PRELOAD, Postgres


@pytest.fixture(scope="session")
def cluster():
    cluster = Postgres(PRELOAD)
    try:
        with cluster.connect() as pg:
            pg.run("CREATE EXTENSION mysql_cdc")
        yield cluster
        assert cluster.faults() == []
    finally:
        cluster.remove()


@pytest.fixture
def pg(cluster):
    with cluster.connect() as client:
        yield client
    with cluster.connect() as client:
        servers = "pg_foreign_server WHERE srvname <> 'mysql_cdc_views'"
        client.run(*client.column(f"SELECT format('DROP SERVER %I CASCADE', srvname) FROM {servers}"))


@pytest.fixture
def address():
    """Where nothing listens."""
    return f"127.0.0.1:{free_port()}"
