# Shared by the install scripts. Source it.

cache=${BINLOGMEND_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/binlogmend}

# Debian keeps servers in sbin, which only root has on its PATH.
have() { PATH=$PATH:/usr/sbin:/sbin command -v "$1" >/dev/null 2>&1; }

as_root() {
	if [ "$(id -u)" = 0 ]; then
		"$@"
	elif have sudo; then
		sudo "$@"
	else
		echo "Installing packages needs root or sudo." >&2
		return 1
	fi
}

# apt_install installs Debian packages without starting their services, now or at boot.
apt_install() (
	have apt-get || { echo "There is no apt-get here to install $*." >&2; exit 1; }
	echo "Installing $*"
	as_root true || exit 1
	policy=/usr/sbin/policy-rc.d
	if [ ! -e $policy ]; then
		printf '#!/bin/sh\nexit 101\n' | as_root tee $policy >/dev/null || exit 1
		trap 'as_root rm -f $policy' EXIT
		trap 'exit 1' INT TERM HUP
		as_root chmod 755 $policy
	fi
	as_root apt-get -qq update || echo "Going on with the old package lists." >&2
	as_root env DEBIAN_FRONTEND=noninteractive \
		apt-get -qq -o DPkg::Lock::Timeout=120 install --no-install-recommends "$@" >/dev/null || exit 1
	for package; do
		case $package in mariadb-server | haproxy | prometheus)
			as_root systemctl --quiet disable "${package%-server}" 2>/dev/null || true
		esac
	done
)

# conda_install FOLDER SPEC installs one conda-forge package into a folder of the cache.
conda_install() {
	have micromamba || return 1
	echo "Installing $2 into $cache/$1"
	rm -rf "${cache:?}/$1"
	micromamba create --quiet --yes --prefix "$cache/$1" --override-channels --channel conda-forge "$2" >/dev/null
}
