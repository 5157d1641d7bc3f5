# shellcheck shell=bash
# Shared by the guest's scripts.
PS4='+ ${SECONDS}s '
set -eux

wait_until() {
  local deadline=$((SECONDS + 90))
  until "$@"; do
    ((SECONDS < deadline)) || return 1
    sleep .1
  done
}

# fetch PATH FILE
fetch() { /run/busybox wget -qO "/mnt/$2" "http://127.0.0.1:9315/$1"; }
