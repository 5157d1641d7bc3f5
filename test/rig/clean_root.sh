#!/bin/bash
# Makes a minimal Debian 12 in DIRECTORY, from this machine's own mirror. Needs root.
#   clean_root.sh DIRECTORY
set -euo pipefail
# shellcheck disable=SC2016
mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Codename: bookworm' | sed -n 1p)
debootstrap --variant=minbase bookworm "$1" "$mirror" >/dev/null
cp /etc/hosts "$1/etc/"
