#!/bin/bash
# Runs in the virtual machine. It reads the modules of optics_nic.c beside ethtool, and hears an lldpd that plays the
# switch at the far end of a veth. The results are saved into /mnt.
# shellcheck source=test/rig/guest/common.sh
source /mnt/common.sh

modprobe -a rdma_rxe veth crc32_generic
install /mnt/infiniband_exporter /tmp/
ip netns add switch
ip link add uplink mtu 4200 type veth peer name swp17 mtu 4200 netns switch
insmod /mnt/optics_nic.ko with_pfc=uplink
parameters=/sys/module/optics_nic/parameters
for path in /sys/class/net/{optic*,uplink}; do
  echo "link set ${path##*/} up" >>/tmp/links
  echo "link add rxe_${path##*/} type rxe netdev ${path##*/}" >>/tmp/devices
done
ip -batch /tmp/links
rdma -b /tmp/devices
ip link set lo up
ip addr add 192.0.2.1/24 dev uplink
ip -netns switch link set swp17 up

mkdir -p /run/lldpd
lldpd -d -r -I uplink -u /tmp/host.socket 2>/mnt/host_lldpd.log &
ip netns exec switch lldpd -d -u /tmp/switch.socket 2>/mnt/switch_lldpd.log &
printf '#!/bin/sh\nexec lldpcli -u /tmp/host.socket "$@"\n' >/tmp/lldpcli
chmod +x /tmp/lldpcli

exporter=(/tmp/infiniband_exporter --no-collector.switch --collector.cable --collector.phy)
hearing=(/tmp/infiniband_exporter --no-collector.switch --collector.host.device-include=uplink --collector.lldp --lldp.lldpcli-path=/tmp/lldpcli)
# check NAME COMMAND...
check() { "${@:2}" check --interval=0 --format=json >"/mnt/$1.json" 2>"/mnt/$1.log" || true; }
# once NAME COMMAND...
once() { "${@:2}" --exporter.runonce --exporter.output=- --exporter.lockfile="/tmp/$1.lock" >"/mnt/$1.prom" 2>"/mnt/$1.log"; }

go_on_after_failures
once read "${exporter[@]}" --collector.cable.lanes
"${exporter[@]}" cables --format=json >/mnt/cables.json
cp $parameters/latched_reads /mnt/our_latched_reads
for path in /sys/class/net/optic*; do ethtool -m "${path##*/}" >"/mnt/${path##*/}.ethtool" 2>&1 || true; done
cp $parameters/latched_reads /mnt/all_latched_reads

once unprivileged setpriv --reuid=65534 --regid=65534 --clear-groups "${exporter[@]}"
echo 0 >$parameters/removed
once removed "${exporter[@]}"
check removed_check "${exporter[@]}" --collector.host.device-include='optic0$'
for state in off on off; do ip link set optic0 carrier $state; done
wait_until grep -q DOWN /sys/class/infiniband/rxe_optic0/ports/1/state
check down "${exporter[@]}" --collector.host.device-include='optic0$'

switch() { lldpcli -u /tmp/switch.socket "$@"; }
is_heard() { switch update && /tmp/lldpcli -f keyvalue show neighbors details | grep -q "$1"; }
wait_until switch configure system hostname leaf-r07
wait_until is_heard leaf-r07
check silent_on_pfc "${hearing[@]}"
switch configure lldp custom-tlv replace oui 00,80,c2 subtype 11 oui-info 08,10
wait_until is_heard 08,10
check mismatch "${hearing[@]}"
switch configure lldp custom-tlv replace oui 00,80,c2 subtype 11 oui-info 08,08
wait_until is_heard 08,08
check match "${hearing[@]}"
once heard "${hearing[@]}"
