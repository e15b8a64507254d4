#!/bin/sh
# Installs the servers that the tests use, and under CI=true the tools too. It says which
# tests will be skipped for want of one. With --report, it installs nothing.
set -eu
. "$(dirname "$0")/lib.sh"

# program:Debian package
tools="haproxy:haproxy socat:socat podman:podman runc:runc promtool:prometheus chromium:chromium"

have_mariadb() (
	cd "${BINLOGMEND_MARIADB:-/usr}" 2>/dev/null || exit 1
	[ -x bin/mariadb-binlog ] && { [ -x sbin/mariadbd ] || [ -x bin/mariadbd ]; }
)
have_mysql57() { [ -x "${BINLOGMEND_MYSQL57:-$cache/mysql57}/bin/mysqld" ]; }

install_missing() {
	packages=
	have_mariadb || [ -n "${BINLOGMEND_MARIADB:-}" ] || packages=" mariadb-server"
	for tool in $tools; do
		have "${tool%:*}" || [ "${CI:-}" != true ] || packages="$packages ${tool#*:}"
	done
	# What fails to install is named by the report.
	# shellcheck disable=SC2086
	[ -z "$packages" ] || apt_install $packages || true
	have_mysql57 || [ -n "${BINLOGMEND_MYSQL57:-}" ] || conda_install mysql57 mysql=5.7 || true
}

report() {
	complete=true
	if ! have_mariadb; then
		complete=false
		echo "Skipped: tests with MariaDB. Install mariadb-server, or set BINLOGMEND_MARIADB."
	fi
	if ! have_mysql57; then
		complete=false
		echo "Skipped: tests with MySQL 5.7. Install micromamba, or set BINLOGMEND_MYSQL57."
	fi
	if [ -z "${BINLOGMEND_LEGACY_MYSQL:-}" ] && [ ! -d "$cache/mysql51" ]; then
		echo "Skipped: tests with a live MySQL 5.1. Set BINLOGMEND_LEGACY_MYSQL to its install folder."
	fi
	for tool in $tools; do
		have "${tool%:*}" || echo "Skipped: tests with ${tool%:*}. Install ${tool#*:}."
	done
	if [ "${CI:-}" = true ] && ! $complete; then
		echo "CI=true needs both MariaDB and MySQL 5.7." >&2
		exit 1
	fi
}

[ "${1:-}" = --report ] || install_missing
report
