#!/bin/sh
# Installs the DBAs' tools that test/tools runs through the proxy. python-mysql-replication is not
# among them: name a folder that holds its package pymysqlreplication in BINLOGMEND_PYMYSQLREPLICATION.
set -eu
. "$(dirname "$0")/lib.sh"

packages=
have pt-table-sync || packages=" percona-toolkit"
have npm || packages="$packages npm"
if [ -n "${BINLOGMEND_PYMYSQLREPLICATION:-}" ] && ! "${BINLOGMEND_PYTHON:-/usr/bin/python3}" -c 'import pymysql, packaging' 2>/dev/null; then
	packages="$packages python3-pymysql python3-packaging"
fi
# shellcheck disable=SC2086
[ -z "$packages" ] || apt_install $packages

if [ ! -d "$cache/node/node_modules/zongji" ]; then
	echo "Installing zongji into $cache/node"
	npm install --silent --no-audit --no-fund --ignore-scripts --prefix "$cache/node" zongji@0.5.1
fi

[ -n "${BINLOGMEND_PYMYSQLREPLICATION:-}" ] ||
	echo "Skipped: tests with python-mysql-replication. Set BINLOGMEND_PYMYSQLREPLICATION."
