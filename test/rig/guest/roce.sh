#!/bin/bash
# Runs in the virtual machine, as root. It takes Soft-RoCE devices through one fault after another, and saves what
# the exporter, running as nobody, and the usual tools say at each step into /mnt.
#   rxe0, rxe1   the two ends of a veth pair
#   rxe_bond_0   on an LACP bond, whose partner is a second bond
#   rxe_dcb      on a VLAN on an active-backup bond of two devices with DCB
# shellcheck source=test/rig/guest/common.sh
source /mnt/common.sh
# The dcb of iproute2 6.1 now and then fails with "Protocol error", and each of these settings can be repeated.
dcb() { wait_until command dcb "$@"; }

modprobe -a rdma_rxe rdma_ucm veth sch_netem crc32_generic 8021q configfs
insmod /mnt/dcb_nic.ko
mount -t configfs none /sys/kernel/config
add_pair_and_bonds
ip -batch - <<END
link add bond2 mtu 4200 type bond mode active-backup
link set nic0 master bond2
link set nic1 master bond2
link add link bond2 name vlan7 type vlan id 7
link set bond0 up
link set bond1 up
link set bond2 up
link set vlan7 up
addr add 198.51.100.1/24 dev bond0
addr add 203.0.113.1/24 dev vlan7
END
cable v0 192.0.2.1 v1 192.0.2.2
# Both ends are in one subnet, so each must answer ARP for its own address alone.
echo 1 >/proc/sys/net/ipv4/conf/all/arp_ignore
echo 2 >/proc/sys/net/ipv4/conf/all/arp_announce
rdma link add rxe0 type rxe netdev v0
rdma link add rxe1 type rxe netdev v1
rdma link add rxe_bond_0 type rxe netdev bond0
rdma link add rxe_dcb type rxe netdev bond2
for nic in nic0 nic1; do
  dcb pfc set dev $nic prio-pfc 3:on 4:on
  dcb app add dev $nic dscp-prio 26:3 48:6
  dcb ets set dev $nic prio-tc all:0 3:1 tc-tsa all:strict 0:ets 1:ets tc-bw all:0 0:30 1:70
done
mkdir /sys/kernel/config/rdma_cm/rxe_dcb
echo 106 >/sys/kernel/config/rdma_cm/rxe_dcb/ports/1/default_roce_tos

install /mnt/infiniband_exporter /tmp/
exporter=(setpriv --reuid=65534 --regid=65534 --clear-groups /tmp/infiniband_exporter)
"${exporter[@]}" --web.listen-address=127.0.0.1:9315 --findings.retransmissions=10 --findings.paused-percent=10 2>/mnt/daemon.log &

listening() { ss -ltn | grep -q ":$1"; }
says() { [[ $(<"/sys/class/net/$1") == "$2" ]]; }
both_active() { says bond0/bonding/ad_num_ports 2 && says a0/bonding_slave/state active && says a1/bonding_slave/state active; }

save() {
  fetch metrics "$1.prom"
  fetch api/v1/findings "$1.findings"
  rdma -j statistic show link >"/mnt/$1.statistic"
  ibv_devinfo -v >"/mnt/$1.devinfo"
}

# The node check with its defaults, and with any further flags.
check() { "${exporter[@]}" check --no-collector.switch --interval=0 --format=json "${@:2}" >"/mnt/$1.findings" || true; }
state=--state.directory=/tmp/state

ipv4_gid() { basename "$(grep -l ffff:c000:020 /sys/class/infiniband/"$1"/ports/1/gids/? | head -1)"; }
serve_pingpong() {
  timeout 100 ibv_rc_pingpong -d rxe1 -g "$(ipv4_gid rxe1)" -n "$1" -s 4096 >/dev/null &
  server=$!
  wait_until listening 18515
}
run_pingpong() {
  timeout 100 ibv_rc_pingpong -d rxe0 -g "$(ipv4_gid rxe0)" -n "$1" -s 4096 127.0.0.1
  # Under loss the server can miss its last ACK, and then waits in vain.
  kill "$server" 2>/dev/null || true
  wait "$server" || true
}

wait_until listening 9315
wait_until both_active
serve_pingpong 200
save start
rdma -j resource show rxe1 >/mnt/start.resource
run_pingpong 200
save clean
ethtool -S nic0 >/mnt/clean.ethtool
# shellcheck disable=SC2016
unshare --net --mount sh -c 'mount -t sysfs none /sys && ls /sys/class/infiniband/rxe0/ports/1 >/mnt/namespace.ls && exec "$@"' sh \
  "${exporter[@]}" --no-collector.switch --exporter.runonce --exporter.output=- >/mnt/namespace.prom

ip link set v0 mtu 1500
save small_mtu
ip link set v0 mtu 4200

dcb pfc set dev nic1 prio-pfc 3:off
save pfc_off
dcb pfc set dev nic1 prio-pfc 3:on

ip link set b1 down
wait_until says a1/bonding_slave/mii_status down
save member_down

ip link set b1 nomaster
ip link set b1 up
wait_until says a1/bonding_slave/mii_status up
wait_until says bond0/bonding/ad_num_ports 1
wait_until says a1/bonding_slave/state backup
save silent_partner

check before_loss $state
tc qdisc add dev v0 root netem loss 5%
serve_pingpong 150
run_pingpong 150
echo 900000000 >/sys/module/dcb_nic/parameters/paused_us
sleep 1
save loss
check slight_loss $state

dcb pfc set dev nic1 prio-pfc all:off
check global_pause $state
echo 900000000 >/sys/module/dcb_nic/parameters/pausing_us
check pausing $state
fetch metrics pausing.prom

for _ in 1 2 3 4; do
  ip link set v1 down
  wait_until says v0/operstate lowerlayerdown
  ip link set v1 up
  wait_until says v0/operstate up
done
rdma link delete rxe_dcb
fetch metrics flapped.prom
fetch api/v1/findings flapped.findings

# After what is as good as a reboot, nothing but the state directory knows that this port had a link.
add_rail() {
  ip link add r0 type veth peer name r1
  rdma link add rxe_rail type rxe netdev r0
}
add_rail
ip link set r0 up
ip link set r1 up
wait_until grep -q ACTIVE /sys/class/infiniband/rxe_rail/ports/1/state
check rail_up $state
rdma link delete rxe_rail
ip link delete r0
add_rail
check rail_forgotten
check rail_remembered $state
