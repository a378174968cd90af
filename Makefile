# make            builds the extension for the Postgres that PG_CONFIG names
# make install    and installs it there
# make package    a tarball for that Postgres, and a .deb if it is Debian's or Ubuntu's, in target/package
# make setup      installs what the build needs (Debian and Ubuntu)
# make demo       a tour on throwaway servers; SOURCE='mysql://…' reads your own server instead
# make test       every test; MATRIX=full plays each case on each server, SEED=n picks other random workloads
# make bench      speed beside Debezium, mysqlbinlog and mysqldump; ONLY=name,… picks workloads, SCALE=0.1 shrinks them
# make lint       formatting and static checks

PG_CONFIG ?= pg_config
export PG_CONFIG

# A password may hold any character, so the URL is never expanded, and reaches the demo by its environment alone.
unexport SOURCE
MAKEOVERRIDES :=
demo: export MYSQL_CDC_DEMO_SOURCE := $(value SOURCE)

.PHONY: build install package setup demo test bench lint clean
.NOTPARALLEL:

build:
	@scripts/build.sh

install: build
	@scripts/install.sh

package: build
	@scripts/package.sh

setup:
	@scripts/setup.sh build

demo:
	@demo/run.sh

test:
	@scripts/test.sh

bench:
	@scripts/bench.sh

lint:
	@scripts/lint.sh

clean:
	cargo clean
