#!/bin/bash
# Runs in the virtual machine, under systemd. It gives the kernel an InfiniBand adapter that is cabled to ibsim, installs
# the .deb, starts each unit as the manual says, and saves what it sees into /mnt. Nothing is preloaded into the exporter.
# shellcheck source=test/rig/guest/common.sh
source /mnt/common.sh
trap 'journalctl --no-pager >/mnt/journal' EXIT
cd /tmp

mkfifo console
exec {console}<>console
ibsim -s /mnt/topology <console >/mnt/ibsim.log 2>&1 &
wait_until grep -q 'sim> ' /mnt/ibsim.log
simulated=(env "LD_PRELOAD=$(echo /usr/lib/*/umad2sim/libumad2sim.so)" OSM_CACHE_DIR=/tmp OSM_TMP_DIR=/tmp)
"${simulated[@]}" opensm -f /tmp/opensm.log -s 0 -d 2 >/dev/null &
wait_until grep -qs 'SUBNET UP' opensm.log
cat /mnt/counters >&"$console"

modprobe -a ib_umad ib_uverbs
local_port=$("${simulated[@]}" ibstat ibsim0 1)
insmod /mnt/sim_hca.ko lid="$(sed -n 's/.*Base lid: //p' <<<"$local_port")" port_guid="$(sed -n 's/.*Port GUID: //p' <<<"$local_port")"
plug() {
  printf %s "$1" >/sys/module/sim_hca/parameters/name
  "${simulated[@]}" /mnt/sim_cable &
  cable=$!
  wait_until test -e /dev/infiniband/umad0
  udevadm settle
}
unplug() {
  kill "$cable"
  wait "$cable" || true
}
plug sim_0

# This machine's package database takes minutes to read here. The clean root checks the dependencies.
mount -t tmpfs none /var/lib/dpkg
dpkg --force-depends -i /mnt/*.deb
udevadm settle
stat -c '%U %G %a' /dev/infiniband/umad0 >/mnt/umad.mode
systemctl is-active infiniband_exporter >/mnt/installed.state || true
setpriv --reuid=65534 --regid=65534 --clear-groups infiniband_exporter --exporter.runonce --exporter.output=- >/mnt/denied.prom 2>/mnt/denied.log

infiniband_exporter check --interval=0 --format=json --fabric.p-key=0x8001 --perfquery.retries=0 >/mnt/other_partition.json || true

map=/etc/names
echo '# empty' >$map
options() { echo "OPTIONS=\"--collector.hca --ibnetdiscover.node-name-map=$map $*\"" >/etc/sysconfig/infiniband_exporter; }
stop() {
  systemctl stop "$1"
  systemctl show -P Result "$1" >>/mnt/stop.results
}

options
systemctl start infiniband_exporter
fetch metrics service.prom
fetch api/v1/findings service.findings
ibnetdiscover --ports >/mnt/ports
cp /mnt/names $map
systemctl reload infiniband_exporter
is_renamed() { fetch metrics reloaded.prom && grep -q renamed /mnt/reloaded.prom; }
wait_until is_renamed
stop infiniband_exporter

drop_in=/etc/systemd/system/infiniband_exporter.service.d/host-checks.conf
install -D -m 0644 /usr/share/doc/infiniband-exporter/examples/host-checks.conf $drop_in
systemctl daemon-reload
systemctl start infiniband_exporter
fetch metrics granted.prom
fetch api/v1/findings granted.findings
stop infiniband_exporter
rm $drop_in
systemctl daemon-reload

systemctl start infiniband_exporter@nobody
fetch metrics template.prom
stop infiniband_exporter@nobody

systemctl start infiniband_exporter-runonce.timer infiniband_exporter-runonce.service
setpriv --reuid=65534 --regid=65534 --clear-groups cat /var/lib/infiniband_exporter/infiniband.prom >/mnt/runonce.prom
systemctl stop infiniband_exporter-runonce.timer

# The daemon has met the switch before it falls silent, so that only the kernel's timers can tell.
systemctl start infiniband_exporter
fetch metrics before.prom
fetch api/v1/events restarted.events
sed 's/RATE/100/' /mnt/silence >&"$console"
fetch metrics silent.prom
sed 's/RATE/0/' /mnt/silence >&"$console"
fetch metrics answering.prom

# As when the driver is restarted, and another adapter comes back first.
unplug
fetch metrics unplugged.prom
plug sim_1
discoveries() { fetch metrics other_adapter.prom && sed -n 's/^infiniband_exporter_discoveries_total //p' /mnt/other_adapter.prom; }
earlier=$(discoveries)
has_rediscovered() { (($(discoveries) > earlier)); }
wait_until has_rediscovered
unplug
plug sim_0
is_well() { fetch metrics replugged.prom && ! grep -q '^infiniband_exporter_collect_errors.* [1-9]' /mnt/replugged.prom; }
wait_until is_well
stop infiniband_exporter

echo 0 >/sys/module/sim_hca/parameters/partitioned
examples=/usr/share/doc/infiniband-exporter/examples
chown root: /dev/infiniband/umad0
install -m 0440 $examples/sudoers /etc/sudoers.d/infiniband_exporter
install -D -m 0644 $examples/sudo.conf /etc/systemd/system/infiniband_exporter.service.d/sudo.conf
systemctl daemon-reload
options --sudo --no-collector.hca --perfquery.timeout=1m # sudo takes seconds under emulation.
systemctl start infiniband_exporter
fetch metrics sudo.prom

# With nothing but the package's own settings, each command works as the advice prints it.
systemctl stop infiniband_exporter
rm -r /etc/systemd/system/infiniband_exporter.service.d /etc/sysconfig/infiniband_exporter /var/lib/infiniband_exporter
chgrp infiniband_exporter /dev/infiniband/umad0
systemctl daemon-reload
systemctl start infiniband_exporter
fetch metrics plain.prom
cat /mnt/spine >&"$console"
daemon_has() { fetch metrics plain.prom && fetch api/v1/findings plain.findings && grep -qE "$1" /mnt/plain.findings; }
wait_until daemon_has '"critical"'
as_nobody=(setpriv --reuid=65534 --regid=65534 --clear-groups)
for command in check events links; do "${as_nobody[@]}" infiniband_exporter $command --format=json >/mnt/plain.$command || true; done
infiniband_exporter check --interval=0 --format=json >/mnt/plain.own_reading || true
infiniband_exporter silence spine0001 --comment=RMA
wait_until daemon_has '"comment":"RMA"'
infiniband_exporter forget spine0001
wait_until daemon_has '"silenced":\[\]'
infiniband_exporter events --format=json >/mnt/plain.last_events

# A job and a pod on Soft-RoCE. A server that waits for its peer holds a context and a queue pair.
modprobe -a rdma_rxe veth crc32_generic
ip link add v0 type veth peer name v1
cable v0 192.0.2.1 v1 192.0.2.2
rdma link add rxe0 type rxe netdev v0
uid=8dbc5577-d0e2-4706-8787-57d52c03ddf2
mkdir -p /var/log/pods/ml_train-0_$uid
holders=()
for cgroup in system.slice/slurmstepd.scope/job_4711/step_0/user/task_0 "kubepods.slice/kubepods-pod${uid//-/_}.slice/cri-1.scope"; do
  mkdir -p "/sys/fs/cgroup/$cgroup"
  ibv_rc_pingpong -d rxe0 -g 1 -p $((18515 + ${#holders[@]})) >/dev/null &
  holders+=($!)
  echo $! >"/sys/fs/cgroup/$cgroup/cgroup.procs"
done
# has_users FILE COUNT
has_users() { fetch metrics "$1" && [[ $(grep -c '^infiniband_host_user_queue_pairs{device="rxe0"' "/mnt/$1") == "$2" ]]; }
wait_until has_users users.prom 2
unshare --pid --fork infiniband_exporter --no-collector.switch --state.directory= --exporter.runonce --exporter.output=- >/mnt/unseen.prom
kill "${holders[@]}"
wait_until has_users no_users.prom 0

dpkg -r infiniband-exporter
systemctl is-active infiniband_exporter >/mnt/removed.state || true
