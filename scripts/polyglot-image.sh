#!/usr/bin/env bash
# Build an image with Go, Node, jest and mocha from Debian's packages, with no container registry.
# Usage: polyglot-image.sh NAME. DEBIAN_MIRROR names another Debian mirror.
set -euo pipefail

command -v mmdebstrap >/dev/null || {
  echo "This needs mmdebstrap. Install it: apt-get install mmdebstrap" >&2
  exit 1
}
root=$(mktemp -d)
trap 'rm -rf "$root"' EXIT

# Unpacked and not configured, which takes a quarter of the time. So apt does not work in it.
mmdebstrap --variant=extract \
  --include=base-files,bash,dash,coreutils,tar,findutils,grep,sed,git,golang-go,nodejs,jest,mocha \
  bookworm "$root" ${DEBIAN_MIRROR:+"$DEBIAN_MIRROR"}
# Saving an environment takes longer for each file in its image, so what no task needs is removed.
rm -rf "$root"/usr/share/{doc,locale,man,perl} "$root"/usr/share/go-*/{test,misc}
rm -rf "$root"/usr/share/go-*/src/cmd "$root"/usr/lib/*/perl*
find "$root"/usr/share/go-* \( -name testdata -o -name '*_test.go' \) -prune -exec rm -rf {} +
other_systems='aix|android|darwin|dragonfly|freebsd|illumos|ios|js|netbsd|openbsd|plan9|solaris|windows'
find "$root"/usr/share/go-* -regextype egrep -regex ".*_($other_systems)(_[a-z0-9]+)?\.(go|s)" -delete
# Debian's jest depends on polyfills, types and tables of browsers, and loads none of them.
modules=$root/usr/share/nodejs
rm -rf "$modules"/{core-js,core-js-pure,@babel/runtime-corejs?,lodash-es,@types}
rm -rf "$modules"/caniuse-lite/data/{features,regions}
find "$modules" \( -name '*.d.ts' -o -name '*.map' \) -not -type d -delete
echo 'root:x:0:0:root:/root:/bin/bash' >"$root/etc/passwd"
tar -C "$root" -c . | docker import --change 'CMD ["bash"]' \
  --change 'ENV PATH=/usr/local/bin:/usr/bin:/bin CGO_ENABLED=0' - "$1"
