# make run        sets up, installs, and runs mysql-cdc up on SOURCE='mysql://…'; SINCE='2 hours ago' starts in the past
# make demo       a day in a throwaway shop, with an accident to find; SOURCE='mysql://…' reads your own server instead
# make            builds the command, and the extension for the Postgres that PG_CONFIG names
# make install    installs the extension in that Postgres, and the command below PREFIX
# make package    a tarball for that Postgres, and a .deb if it is Debian's or Ubuntu's, in target/package
# make setup      installs what the build needs (Debian and Ubuntu)
# make test       every test; MATRIX=full plays each case on each server, SEED=n picks other random workloads
# make bench      speed beside Debezium, mysqlbinlog and mysqldump; ONLY=name,… picks workloads, SCALE=0.1 shrinks them
# make lint       formatting and static checks

PG_CONFIG ?= pg_config
export PG_CONFIG

# A password may hold any character, so the URL is never expanded, and reaches mysql-cdc by its environment alone.
unexport SOURCE
MAKEOVERRIDES :=
ifneq ($(value SOURCE),)
run demo: export MYSQL_CDC_URL := $(value SOURCE)
endif

.PHONY: build install package setup run demo test bench lint clean
.NOTPARALLEL:

build:
	@scripts/build.sh

install: build
	@scripts/install.sh

package: build
	@scripts/package.sh

setup:
	@scripts/setup.sh build

run: setup install
	@scripts/run.sh

demo: setup install
	@demo/run.sh

test:
	@scripts/test.sh

bench:
	@scripts/bench.sh

lint:
	@scripts/lint.sh

clean:
	cargo clean
