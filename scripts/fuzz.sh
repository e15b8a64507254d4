#!/bin/sh
# Usage: fuzz.sh TIME PACKAGES...
# Runs every fuzz target for so long. "go test -fuzz" takes only one at a time.
set -eu
time=$1
shift
packages=$(go list "$@")
for package in $packages; do
	tests=$(go test -list '^Fuzz' "$package")
	for target in $(echo "$tests" | grep '^Fuzz'); do
		echo "$package $target"
		go test -run '^$' -fuzz "^$target\$" -fuzztime "$time" "$package"
	done
done
