#!/bin/bash
# Runs in the virtual machine, under systemd. It probes Soft-RoCE pairs through one fault after another, with rping and
# ping as controls, and saves what each says into /mnt. The responder is the shipped unit, and the prober is nobody.
# shellcheck source=test/rig/guest/common.sh
source /mnt/common.sh
trap 'journalctl --no-pager -u infiniband_exporter >/mnt/journal' EXIT

modprobe -a rdma_rxe rdma_ucm ib_umad veth sch_netem crc32_generic nf_tables
add_pair_and_bonds
ip -batch - <<END
link add plain type veth
link set plain up
addr add 203.0.113.1/24 dev plain
END
cable v0 192.0.2.1 v1 192.0.2.2
cable bond0 198.51.100.1 bond1 198.51.100.2
cable v0 192.0.2.129 v1 192.0.2.3
for name in v0 v1 bond0 bond1; do rdma link add "rxe_$name" type rxe netdev $name; done

install /mnt/infiniband_exporter /usr/bin/
install -m644 /mnt/systemd/infiniband_exporter.service /etc/systemd/system/
systemd-sysusers /mnt/systemd/infiniband_exporter.sysusers
mkdir -p /etc/sysconfig
echo 'OPTIONS="--no-collector.switch --findings.interval=0 --probe.listen-address=:9315 --probe.allow=192.0.2.0/25 --probe.allow=198.51.100.0/24 --probe.timeout=20s"' >/etc/sysconfig/infiniband_exporter
systemctl start infiniband_exporter
fetch metrics tight.prom
fetch 'probe?target=192.0.2.2' unable.prom
# The responder's first try to open the device takes about ten seconds to fail.
has_warned() { journalctl -u infiniband_exporter | grep -q level=warn; }
wait_until has_warned
install -Dm644 /mnt/systemd/probe.conf /etc/systemd/system/infiniband_exporter.service.d/probe.conf
systemctl daemon-reload
systemctl restart infiniband_exporter
daemon=$(systemctl show -P MainPID infiniband_exporter)
is_listening() { rdma resource show cm_id | grep -q "LISTEN.*:$1"; }
wait_until is_listening 9315
fetch metrics listening.prom

nobody=(setpriv --reuid=65534 --regid=65534 --clear-groups)
pair=(192.0.2.2 --source=192.0.2.1)
route='probe?target=192.0.2.2&source=192.0.2.1'
# probe NAME ARGUMENT...: the limit of 20 s allows for emulation, and `timeout` shows that a probe keeps its own.
probe() {
  local status=0
  timeout 60 "${nobody[@]}" infiniband_exporter probe --format=json --probe.timeout=20s "${@:2}" >"/mnt/$1.out" || status=$?
  echo $status >"/mnt/$1.status"
}
# control NAME BYTES SECONDS [FROM TO]
port=7000
control() {
  local status=0 server from=${4:-192.0.2.1} to=${5:-192.0.2.2}
  port=$((port + 1))
  "${nobody[@]}" rping -s -a "$to" -p $port -S "$2" -C 3 >/dev/null 2>&1 &
  server=$!
  wait_until is_listening $port
  timeout -s KILL "$3" "${nobody[@]}" rping -c -v -V -I "$from" -a "$to" -p $port -S "$2" -C 3 >/tmp/rping 2>&1 || status=$?
  kill -KILL $server 2>/dev/null || true
  wait $server || true
  echo "$(grep -c 'ping data' /tmp/rping || true) $(/run/busybox ping -c1 -W20 -I "$from" "$to" | grep -c 'bytes from')" >"/mnt/$1.control"
}
drop() { nft "flush ruleset; add table netdev hop; add chain netdev hop way { type filter hook ingress device $1 priority 0; }; add rule netdev hop way $2 drop"; }

go_on_after_failures
probe healthy "${pair[@]}" --tos=106
probe text "${pair[@]}" --format=text
probe by_url "${pair[@]}" --url=http://127.0.0.1:9315
probe no_source 192.0.2.2
printf '%s\n' '203.0.113.2 both' '192.0.2.2 both' >/etc/hosts
echo multi on >/etc/host.conf
probe two_addresses both
fetch "$route" healthy.prom
control healthy 16000 30

probe nobody_listens 192.0.2.2:9 --source=192.0.2.1
ip neighbour add 203.0.113.2 lladdr 02:00:00:00:00:02 dev plain # Not earlier: udev gives the link another address, which would drop it.
probe no_route 203.0.113.2
probe no_neighbour 192.0.2.77 --source=192.0.2.1 --probe.timeout=2s
probe foreign_source 192.0.2.2 --source=203.0.113.1
probe refused 192.0.2.3 --source=192.0.2.129
chmod o-rw /dev/infiniband/uverbs*
probe no_access "${pair[@]}"
chmod o+rw /dev/infiniband/uverbs*
(ulimit -l 0 && probe no_memory "${pair[@]}")

wait_until grep -qx 2 /sys/class/net/bond0/bonding/ad_num_ports
ip link set b1 down
wait_until grep -qx down /sys/class/net/a1/bonding_slave/mii_status
control bond 16000 30 198.51.100.1 198.51.100.2
probe bond 198.51.100.2 --source=198.51.100.1

drop v1 'meta length gt 1500'
probe mtu "${pair[@]}"
fetch "$route" mtu.prom
control mtu_small 64 30
control mtu 16000 4
drop v0 'meta length gt 1500'
probe mtu_back "${pair[@]}"
drop v1 'udp dport 4791 @th,64,8 4' # The opcode of a whole Send on a reliable connection.
probe sends "${pair[@]}"
drop v1 'udp dport 4791'
probe firewall "${pair[@]}" --probe.timeout=4s
control firewall 64 4
# The daemon's own limit is longer than this one.
timeout 15 /run/busybox wget -qO /mnt/firewall.prom --header 'X-Prometheus-Scrape-Timeout-Seconds: 4' "http://127.0.0.1:9315/$route"
# The shell itself sends all ten requests. Starting a program for each can take longer than a probe does.
crowd=()
for _ in {1..10}; do
  exec {socket}<>/dev/tcp/127.0.0.1/9315
  crowd+=("$socket")
done
for socket in "${crowd[@]}"; do printf 'GET /%s HTTP/1.0\r\nX-Prometheus-Scrape-Timeout-Seconds: 10\r\n\r\n' "$route" >&"$socket"; done
fetch metrics crowded.prom
for socket in "${crowd[@]}"; do
  read -r -t 60 status_line <&"$socket"
  echo "$status_line" >>/mnt/crowd
  exec {socket}<&-
done
nft flush ruleset

tc qdisc add dev v0 root netem loss 5%
for round in {1..6}; do fetch "api/v1/$route" "loss$round.json"; done
tc qdisc del dev v0 root

# A delay leaves time to catch a prober between two echoes.
connections() { rdma resource show qp link rxe_v1/1 | grep -c 'type RC' || true; }
has_connections() { (($(connections) == $1)); }
wait_until has_connections 0
tc qdisc add dev v0 root netem delay 100ms
# It looks only while the prober is stopped, so what it sees still holds. A prober that has ended is started again.
is_stopped_while_connected() {
  if ! kill -CONT "$prober" 2>/dev/null; then
    "${nobody[@]}" infiniband_exporter probe "${pair[@]}" --probe.timeout=20s >/dev/null &
    prober=$!
  fi
  sleep .3
  kill -STOP "$prober" && has_connections 1
}
for signal in KILL STOP; do
  prober=none
  wait_until is_stopped_while_connected
  kill -$signal $prober
  probe beside_$signal "${pair[@]}"
  wait_until has_connections 0
  kill -KILL $prober 2>/dev/null || true
  wait $prober || true
done
tc qdisc del dev v0 root

# A socket's link names its inode, so a number that has been used again makes another line.
held() { find /proc/"$daemon"/{fd,task} -mindepth 1 -maxdepth 1 -printf '%p %l\n' | sort; }
usage() {
  fetch metrics usage.prom # A device's reader ends after two idle minutes, and a scrape brings it back.
  wait_until has_connections 0
  # Only what outlasts a further scrape counts. One look may catch a reading, or a connection that is being closed.
  local earlier lasting
  earlier=$(held)
  fetch metrics usage.prom
  lasting=$(held | comm -12 - <(echo "$earlier"))
  echo "$(rdma resource show qp | wc -l) $(rdma resource show cm_id | wc -l) $(grep -c /fd/ <<<"$lasting") $(grep -c /task/ <<<"$lasting")" \
    "$(awk '/^(VmPin|RssAnon)/ { printf "%s ", $2 }' /proc/"$daemon"/status)" >>/mnt/usage
}
repeat() { for ((round = 0; round < $1; round++)); do /run/busybox wget -qO- "http://127.0.0.1:9315/$route"; done | grep -c '^infiniband_probe_success 1' >/mnt/successes; }
repeat 20
usage
repeat "$(</mnt/rounds)"
usage

switches() { grep -h ctxt_switches /proc/"$daemon"/task/"$responder"/status; }
responder=$(basename "$(dirname "$(grep -lx responder /proc/"$daemon"/task/*/comm)")")
switches >/mnt/idle.before
sleep 6
switches >/mnt/idle.after

ip link add n0 type veth peer name n1
cable n0 198.51.100.129 n1 198.51.100.130
for name in n0 n1; do rdma link add "rxe_$name" type rxe netdev $name; done
wait_until chmod o+rw /dev/infiniband/uverbs5
probe added_later 198.51.100.130 --source=198.51.100.129
systemctl stop infiniband_exporter
systemctl show -P Result infiniband_exporter >/mnt/stopped
