#!/bin/bash
# Runs in the virtual machine. It makes a driver fail, and puts two RoCE interfaces into one subnet. What the node check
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
