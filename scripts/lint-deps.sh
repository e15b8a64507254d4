#!/bin/sh
# Installs the pinned golangci-lint into the cache.
set -eu
. "$(dirname "$0")/lib.sh"

version=2.12.2

# Not every build knows its own version, so a file records it.
stamp=$cache/lint/version-$version
[ -e "$stamp" ] && exit 0
if ! conda_install lint "golangci-lint=$version"; then
	echo "Building golangci-lint $version into $cache/lint"
	rm -rf "${cache:?}/lint"
	GOBIN=$cache/lint/bin go install "github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$version"
fi
touch "$stamp"
