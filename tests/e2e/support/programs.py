"""The programs and the files of a MySQL server."""

import shutil
import subprocess
from pathlib import Path

from .settings import MARIADBS


def tool(mysql, name, *arguments, script=None):
    """Runs one of the programs that came with the server. Both MariaDBs use the machine's."""
    if mysql.flavor in MARIADBS:
        program = {"mysql": "mariadb", "mysqlbinlog": "mariadb-binlog", "mysqldump": "mariadb-dump"}[name]
    else:
        program = Path(mysql.root.one("SELECT @@basedir")) / "bin" / name
    login = [] if name == "mysqlbinlog" else ["-h127.0.0.1", f"-P{mysql.port}", "-uroot", "--max-allowed-packet=1G"]
    done = subprocess.run([program, "--no-defaults", *login, *arguments], input=script, capture_output=True)
    assert done.returncode == 0, done.stderr[-2000:]
    return done.stdout


def rotate(mysql):
    """The name of the new file."""
    mysql.root.run("FLUSH BINARY LOGS")
    return mysql.position().split(":")[0]


def new_folder(rig, name="files"):
    folder = rig.postgres.folder / f"{rig.name}-{name}"
    folder.mkdir()
    shutil.chown(folder, rig.postgres.data.owner())
    return folder


def copy_binlogs(rig, folder, first=""):
    """Copies the server's files from that one on, the open one too."""
    logs = Path(rig.mysql.root.one("SELECT @@log_bin_basename")).parent
    names = [name for name, *_ in rig.mysql.root.rows("SHOW BINARY LOGS") if name >= first]
    return [str(shutil.copyfile(logs / name, folder / name)) for name in names]
