#!/bin/sh
# Builds a tarball and a Debian package for each architecture, and their checksums.
#
#   ARCHS    default: amd64 arm64
#   VERSION  default: from the last tag, or from the commit if there is none
#   DIST     the output folder; default: dist
set -eu
cd "$(dirname "$0")/.."
umask 022

fail() {
	echo "dist: $*" >&2
	exit 1
}

# The same commit and Go version give the same bytes.
: "${SOURCE_DATE_EPOCH:=$(git log -1 --format=%ct 2>/dev/null || date +%s)}"
export SOURCE_DATE_EPOCH CGO_ENABLED=0 GOOS=linux

default_version() {
	if tag=$(git describe --tags --match 'v[0-9]*' --dirty 2>/dev/null); then
		# To dpkg, 1.2.0~rc1 comes before 1.2.0, and 1.2.0+3.gabc after it.
		echo "$tag" | sed -E 's/-(alpha|beta|rc)/~\1/; s/-/+/; s/-/./g'
	else
		commit=$(git describe --always --dirty --exclude '*' 2>/dev/null || echo unknown)
		echo "0.0.0+$(date -u -d "@$SOURCE_DATE_EPOCH" +%Y%m%d%H%M%S).$commit" | tr - .
	fi
}

# licenses prints those of Go and of each module in the binary.
licenses() {
	modules=$(go list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}' ./cmd/binlogmend)
	printf 'Go %s\n%s\n' "$(go env GOROOT)" "$modules" | LC_ALL=C sort -u | while read -r module folder; do
		for file in "$folder"/LICENSE* "$folder"/NOTICE*; do
			[ ! -f "$file" ] || printf '== %s\n\n%s\n\n' "$module" "$(cat "$file")"
		done
	done
}

# stage FOLDER ARCH fills a folder with the contents of a tarball.
stage() {
	mkdir -p "$1"
	GOARCH=$2 go build -trimpath -buildvcs=false -ldflags "-s -w -X main.version=$version" -o "$1/binlogmend" ./cmd/binlogmend
	licenses >"$1/THIRD-PARTY-LICENSES"
	# Only tracked files: a password or a key may lie beside the examples.
	git ls-files -z -- 'README*' 'LICENSE*' config.example.yaml docs deploy ':!deploy/debian' ':!*.go' |
		xargs -0 cp --parents --no-preserve=mode -t "$1"
}

# package FOLDER ARCH makes a .deb of a staged folder, which it uses up.
package() {
	root=$work/deb-$2
	install -D "$1/binlogmend" "$root/usr/bin/binlogmend"
	mkdir -p "$root/etc/binlogmend"
	# The folders that the service may write. spill_dir is named so that `check` tests it.
	sed -e 's|^data_dir: [^ ]* *|data_dir: /var/lib/binlogmend    |' \
		-e 's|^# spill_dir: [^ ]* *|spill_dir: /var/cache/binlogmend |' config.example.yaml >"$root/etc/binlogmend/config.yaml"
	install -D -m 644 deploy/systemd/binlogmend.service "$root/lib/systemd/system/binlogmend.service"
	rm "$1/binlogmend"
	mkdir -p "$root/usr/share/doc"
	mv "$1" "$root/usr/share/doc/binlogmend"
	size=$(find "$root" -type f -exec cat {} + | wc -c)
	install -D -t "$root/DEBIAN" deploy/debian/postinst deploy/debian/prerm deploy/debian/postrm
	echo /etc/binlogmend/config.yaml >"$root/DEBIAN/conffiles"
	{
		cat deploy/debian/control
		printf 'Version: %s\nArchitecture: %s\nInstalled-Size: %s\n' "$version" "$2" $((size / 1024))
	} >"$root/DEBIAN/control"
	# The machines that run MySQL 5.1 may have a dpkg that reads only gzip.
	dpkg-deb --root-owner-group -Zgzip --build "$root" "$work/out/binlogmend_${version}_$2.deb" >/dev/null
}

command -v dpkg-deb >/dev/null || fail "dpkg-deb is missing: install dpkg"
git ls-files --error-unmatch go.mod >/dev/null 2>&1 || fail "this is no git checkout: run it in a clone"
version=${VERSION:-$(default_version)}
version=${version#v}
case $version in
[!0-9]* | *[!0-9A-Za-z.+~-]*) fail "VERSION=$version is no version: write one such as 1.2.0" ;;
esac

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
trap 'exit 1' INT TERM HUP
mkdir "$work/out"
for arch in ${ARCHS:-amd64 arm64}; do
	name=binlogmend_${version}_linux_$arch
	stage "$work/$name" "$arch"
	tar -C "$work" --sort=name --owner=0 --group=0 --numeric-owner --mtime="@$SOURCE_DATE_EPOCH" -czf "$work/out/$name.tar.gz" "$name"
	package "$work/$name" "$arch"
done
(cd "$work/out" && sha256sum binlogmend_* >SHA256SUMS)

dist=${DIST:-dist}
mkdir -p "$dist"
for file in "$work"/out/*; do
	mv "$file" "$dist/"
	echo "$dist/${file##*/}"
done
