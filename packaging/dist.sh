#!/usr/bin/env bash
# Packs the binary $1 with its manual into the folder $2: as a tarball, and where dpkg-deb is installed as a .deb.
set -euo pipefail
umask 022
binary=$(realpath "$1")
mkdir -p "$2"
out=$(realpath "$2")
cd "$(dirname "$0")/.."

version=$("$binary" --version | cut -d ' ' -f 2)
name=ak-$version-$(uname -m)-$(uname -s | tr '[:upper:]' '[:lower:]')
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

tree=$work/$name
share=$tree/share
mkdir -p "$tree/bin" "$share"/{doc/ak,man/man1,bash-completion/completions,zsh/site-functions,fish/vendor_completions.d}
install -m 755 "$binary" "$tree/bin/ak"
cp -r README.md CHANGELOG.md LICENSE-* docs config "$share/doc/ak"
"$binary" man "$share/man/man1"
gzip -9n "$share"/man/man1/*
"$binary" completions bash >"$share/bash-completion/completions/ak"
"$binary" completions zsh >"$share/zsh/site-functions/_ak"
"$binary" completions fish >"$share/fish/vendor_completions.d/ak.fish"
tar --create --gzip --owner=0 --group=0 --file "$out/$name.tar.gz" --directory "$work" "$name"
echo "$out/$name.tar.gz"

command -v dpkg-deb >/dev/null || exit 0
root=$work/deb
mkdir -p "$root"/{DEBIAN,lib/systemd/system}
mv "$share"/zsh/{site-functions,vendor-completions}
cat LICENSE-MIT >"$share/doc/ak/copyright"
mv "$tree" "$root/usr"
cp config/ak.service "$root/lib/systemd/system"
install -m 755 packaging/{postinst,prerm} "$root/DEBIAN"
cat >"$root/DEBIAN/control" <<CONTROL
Package: ak
Version: $version
Architecture: $(dpkg --print-architecture)
Maintainer: The ak contributors
Section: net
Priority: optional
Installed-Size: $(du -sk "$root" | cut -f 1)
Depends: libc6 (>= $(getconf GNU_LIBC_VERSION | cut -d ' ' -f 2)), libgcc-s1, ca-certificates, passwd
Description: scheduled posts and the jobs that produce them
 Delivers posts to Discord, Slack and other webhooks on time and through
 crashes, and runs pipelines of commands, requests, LLM calls and approvals.
CONTROL
deb=$out/ak_${version}_$(dpkg --print-architecture).deb
dpkg-deb --root-owner-group --build "$root" "$deb" >/dev/null
echo "$deb"
