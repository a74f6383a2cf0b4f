#!/usr/bin/env bash
# Usage: scripts/support/aarch64_sysroot.sh FOLDER
# Unpacks the arm64 packages that wick and its tests need into a folder, and writes sysroot.ini
# there for aarch64.ini. It needs no root, and leaves the machine's own packages and lists alone.
set -euo pipefail

packages=(
  libc6-dev liblua5.4-dev libopenblas-pthread-dev zlib1g-dev libjansson-dev libedit-dev check
  libpng-dev libjpeg-dev libcurl4-openssl-dev libutf8proc-dev libpcre2-dev
)
mkdir -p "${1:?usage: aarch64_sysroot.sh FOLDER}"
sysroot=$(readlink -f "$1")
printf "[constants]\nsysroot = '%s'\n" "$sysroot" >"$sysroot/sysroot.ini"
[[ $(cat "$sysroot/.complete" 2>/dev/null) != "${packages[*]}" ]] || exit 0

state=$(mktemp -d)
trap 'rm -rf "$state"' EXIT
mkdir -p "$state"/{lists,archives}/partial
touch "$state/status"
# The machine's hooks would clean or index its own folders.
cat >"$state/config" <<CONFIG
#clear APT::Update::Pre-Invoke;
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
#clear APT::Architectures;
APT { Architecture "arm64"; Architectures { "arm64"; }; Sandbox::User "$(id -un)"; };
Dir { State "$state"; State::status "$state/status"; Cache "$state"; };
CONFIG
apt_get() { apt-get -qq -c "$state/config" "$@" </dev/null >&2; }

# One broken source fails the update, though the others may have all that we need.
apt_get update || true
apt_get install -y --download-only --no-install-recommends "${packages[@]}"
for archive in "$state"/archives/*.deb; do dpkg-deb -x "$archive" "$sysroot"; done

# Absolute links would lead out of the folder.
find "$sysroot" -lname '/*' -print0 | while IFS= read -r -d '' link; do
  ln -sfnr "$sysroot$(readlink "$link")" "$link"
done
# As update-alternatives does for OpenBLAS.
cd "$sysroot/usr/lib/aarch64-linux-gnu"
ln -sf openblas-pthread/*.so* .
ln -sf ../openblas-pthread/pkgconfig/openblas.pc pkgconfig

echo "${packages[*]}" >"$sysroot/.complete"
