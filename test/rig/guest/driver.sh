#!/bin/bash
# Runs in the virtual machine. It makes a driver fail, and sets RoCE interfaces up in several ways. What the node check
# says at each step is saved into /mnt.
# shellcheck source=test/rig/guest/common.sh
source /mnt/common.sh

modprobe -a rdma_rxe veth bridge crc32_generic
insmod /mnt/sick_driver.ko
install /mnt/infiniband_exporter /tmp/
cp -a /mnt/sys /tmp/sys # It has an adapter at the address of the module's PCI function.
ip link set lo up
echo 1 >/proc/sys/kernel/dmesg_restrict

user=()
# check NAME FLAG...
check() { "${user[@]}" /tmp/infiniband_exporter check --no-collector.switch --interval=0 --format=json "${@:2}" >"/mnt/$1.json" || true; }
as_nobody() {
  local user=(setpriv --reuid=65534 --regid=65534 --clear-groups)
  "$@"
}
order() { echo "$1" >/sys/module/sick_driver/parameters/order; }
adapter=(--path.sysfs=/tmp/sys)
fatal="poll_health:826:(pid 0): device's health compromised - reached miss count"

go_on_after_failures
as_nobody check healthy "${adapter[@]}"
order break
as_nobody check reporter_broken "${adapter[@]}"
devlink -j health show >/mnt/reporter_broken.devlink
order mend
as_nobody check reporter_mended "${adapter[@]}"

echo "<3>mlx5_core 0000:00:01.3: $fatal" >/dev/kmsg
check forged "${adapter[@]}"

serve() {
  /tmp/infiniband_exporter --no-collector.switch "${adapter[@]}" --state.directory=/tmp/state --web.listen-address=127.0.0.1:9315 &
  daemon=$!
  wait_until fetch metrics "$1.prom"
}
stop() { kill $daemon && wait $daemon; }
serve before
order "$fatal"
fetch metrics logged.prom
check logged "${adapter[@]}"
as_nobody check logged_unprivileged "${adapter[@]}"
stop
order "$fatal"
serve restarted
order "mlx5_health_try_recover:338:(pid 12): health recovery succeeded"
fetch metrics recovered.prom
stop

# rebooted.sh goes on from here.
order "$fatal"
user=(without_boot_id)
check before_reboot "${adapter[@]}" --state.directory=/tmp/node
check again "${adapter[@]}" --state.directory=/tmp/node
user=()
cp -r /tmp/node /mnt/node
order "mlx5_health_try_recover:338:(pid 12): health recovery succeeded"

order hang
wait_until grep -q Y /sys/module/sick_driver/parameters/is_hanging
check hanging "${adapter[@]}"
cp /sys/module/sick_driver/parameters/is_hanging /mnt/still_hanging
order release

# Two adapters and a peer on one switch.
ip netns add peer
ip -batch - <<END
link add r0 address 02:00:00:00:00:00 type veth peer name s0 netns peer
link add r1 address 02:00:00:00:00:01 type veth peer name s1 netns peer
addr add 192.0.2.10/24 dev r0
addr add 192.0.2.11/24 dev r1
link set r0 up
link set r1 up
END
ip -netns peer -batch - <<END
link add switch type bridge
link set s0 master switch up
link set s1 master switch up
addr add 192.0.2.1/24 dev switch
link set switch up
END
for name in r0 r1; do rdma link add "rxe_$name" type rxe netdev $name; done
wait_until ip netns exec peer /run/busybox arping -qf -w1 -I switch 192.0.2.10

reset_arp() { sysctl -qw net.ipv4.conf.{all,r0,r1}.{arp_ignore,arp_announce,arp_filter,rp_filter}=0; }
# The kernel answers within the call that sends the request, so no answer comes after arping has ended.
ask_arp() {
  as_nobody check "$1"
  ip netns exec peer /run/busybox arping -b -c2 -w3 -I switch 192.0.2.11 >"/mnt/$1.arping" || true
}
# try_arp NAME SETTING...
try_arp() {
  reset_arp
  for setting in "${@:2}"; do sysctl -qw "net.ipv4.conf.$setting"; done
  ask_arp "$1"
}
follow_the_advice() {
  sh -c "$(sed -n 's/.*"command": *"\(sysctl[^"]*\)".*/\1/p' "/mnt/$1.json")"
  ask_arp "$1_advised"
}
try_arp defaults
follow_the_advice defaults
try_arp ignore all.arp_ignore=1 all.arp_announce=2
try_arp strict all.arp_ignore=1 all.arp_announce=2 all.rp_filter=1
follow_the_advice strict
try_arp filter all.arp_filter=1
follow_the_advice filter
ip -batch - <<END
rule add from 192.0.2.10 lookup 10
rule add from 192.0.2.11 lookup 11
route add 192.0.2.0/24 dev r0 table 10
route add 192.0.2.0/24 dev r1 table 11
END
try_arp rules
try_arp filter_with_rules all.arp_filter=1
try_arp strict_with_rules all.rp_filter=1

# Three adapters, of which the first two are put into one bond.
for name in r0 r1; do ip link delete $name; done
modprobe bonding max_bonds=0
for number in 0 1 2; do
  ip link add c$number mtu 4200 type veth peer name d$number mtu 4200
  ip link set d$number up
  rdma link add rxe_c$number type rxe netdev c$number
done
# shellcheck disable=SC2086
has_address() { grep -qs "ffff:$2" /sys/class/infiniband/$1/ports/1/gids/?; }
lacks_address() { ! has_address "$@"; }
is_active() { grep -q ACTIVE "/sys/class/infiniband/$1/ports/1/state"; }
has_two_members() { grep -qx 2 /sys/class/net/bond0/bonding/ad_num_ports && ! grep -q backup /sys/class/net/c{0,1}/bonding_slave/state; }
# bond NAME PREFIX MODE...
bond() {
  ip link add "$1" mtu 4200 type bond miimon 100 mode "${@:3}"
  for name in "$2"{0,1}; do ip link set "$name" down && ip link set "$name" master "$1"; done
  ip link set "$1" up
}
bond bond0 c active-backup
for name in rxe_c0 rxe_c1; do wait_until is_active $name; done
as_nobody check bond_without_address
ip addr add 10.0.0.1/24 dev bond0
wait_until has_address 'rxe_c[01]' 0a00:0001
as_nobody check active_backup
ip link delete bond0
bond bond1 d 802.3ad lacp_rate fast
bond bond0 c 802.3ad lacp_rate fast
wait_until has_two_members
ip addr add 10.0.0.1/24 dev bond0
for name in rxe_c0 rxe_c1; do wait_until has_address $name 0a00:0001; done
as_nobody check lacp
for name in bond0 bond1; do ip link delete $name; done

# An address takes the first free slot of the GID table, and keeps it.
ip addr add 10.9.0.1/24 dev c2
for number in 0 1 2; do
  for name in {c,d}$number; do ip link set "$name" mtu 4200 up; done
  wait_until is_active rxe_c$number
  ip addr add 10.0.$number.1/24 dev c$number
  wait_until has_address rxe_c$number 0a00:0${number}01
done
ip addr del 10.9.0.1/24 dev c2
wait_until lacks_address rxe_c2 0a09:0001
as_nobody check shifted
ip addr del 10.0.2.1/24 dev c2
wait_until lacks_address rxe_c2 0a00:0201
ip addr add 10.0.2.1/24 dev c2
wait_until has_address rxe_c2 0a00:0201
as_nobody check renumbered
