# shellcheck shell=bash
# Shared by the guest's scripts.
PS4='+ ${SECONDS}s '
set -eux

# A guest that is starved of processor time gets few tries in 90 s, so it takes both limits to give up.
wait_until() {
  local deadline=$((SECONDS + 90)) tries=0
  until "$@"; do
    ((++tries < 150 || SECONDS < deadline)) || return 1
    sleep .1
  done
}

# From here on a command that fails is noted in /mnt/failures, and the script goes on. So it fails only the tests that
# read its results, and the one that reads that file.
go_on_after_failures() {
  : >/mnt/failures
  set +e -E
  trap 'echo "line $LINENO: $BASH_COMMAND" >>/mnt/failures' ERR
}

# Runs a command as under ProcSubset=pid.
without_boot_id() { unshare --mount sh -c 'mount -t proc -o subset=pid none /proc && exec "$@"' sh "$@"; }

# fetch PATH FILE
fetch() { /run/busybox wget -qO "/mnt/$2" "http://127.0.0.1:9315/$1"; }

# Creates the veth pair v0 and v1, and the LACP bonds bond0 and bond1, which two further pairs join.
add_pair_and_bonds() {
  modprobe bonding max_bonds=0
  ip -batch - <<END
link set lo up
link add v0 mtu 4200 type veth peer name v1 mtu 4200
link add a0 type veth peer name b0
link add a1 type veth peer name b1
link add bond0 mtu 4200 type bond mode 802.3ad miimon 100 lacp_rate fast xmit_hash_policy layer3+4
link add bond1 mtu 4200 type bond mode 802.3ad miimon 100 lacp_rate fast xmit_hash_policy layer3+4
link set a0 master bond0
link set a1 master bond0
link set b0 master bond1
link set b1 master bond1
END
}

# cable INTERFACE ADDRESS INTERFACE ADDRESS: traffic between these two local addresses crosses the link.
cable() {
  if ip rule del pref 0 2>/dev/null; then ip rule add pref 100 lookup local; fi
  cable_end "$1" "$2" "$4"
  cable_end "$3" "$4" "$2"
}
routing_table=20
cable_end() {
  routing_table=$((routing_table + 1))
  ip -batch - <<END
addr add $2/24 dev $1
link set $1 up
rule add pref 10 iif $1 to $2 lookup local
rule add pref 20 from $2 to $3 lookup $routing_table
route add $3 dev $1 table $routing_table
END
  echo 1 | tee /proc/sys/net/ipv4/conf/{all,"$1"}/accept_local
  echo 0 | tee /proc/sys/net/ipv4/conf/{all,"$1"}/rp_filter
}
