#!/usr/bin/env bash
# Build a Python base image from Debian's packages, for machines that reach no container registry.
# Usage: base-image.sh NAME. DEBIAN_MIRROR names another Debian mirror.
set -euo pipefail

command -v mmdebstrap >/dev/null || {
  echo "This needs mmdebstrap. Install it: apt-get install mmdebstrap" >&2
  exit 1
}
archive=$(mktemp)
trap 'rm -f "$archive"' EXIT

# Saving an environment takes longer for each file in its image, so manuals and the like stay out.
excluded=(--dpkgopt=path-exclude=/usr/share/{doc,locale,man,lintian,bash-completion}/'*')

# Debian's own Python refuses `pip install`, so a virtual environment comes first on PATH.
mmdebstrap --variant=minbase --include=python3-venv,git,patch,ca-certificates,procps,busybox \
  "${excluded[@]}" \
  --customize-hook='chroot "$1" python3 -m venv /opt/venv' \
  bookworm - ${DEBIAN_MIRROR:+"$DEBIAN_MIRROR"} >"$archive"
docker import --change 'CMD ["bash"]' \
  --change 'ENV PATH=/opt/venv/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin' \
  "$archive" "$1"
