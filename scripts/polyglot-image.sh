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
rm -rf "$root"/usr/share/{doc,locale,man} "$root"/usr/share/go-*/test
echo 'root:x:0:0:root:/root:/bin/bash' >"$root/etc/passwd"
tar -C "$root" -c . | docker import --change 'CMD ["bash"]' \
  --change 'ENV PATH=/usr/local/bin:/usr/bin:/bin CGO_ENABLED=0' - "$1"
