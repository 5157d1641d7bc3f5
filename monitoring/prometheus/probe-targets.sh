#!/bin/sh
# Turns lines of "HOST ADDRESS..." into a file for Prometheus' file_sd, in which each host probes three others on each rail.
# The addresses are the host's on the RDMA network, one for each rail. List the hosts rack by rack: the next one in the
# list is then a neighbour, and the two others are across the spines.
#   probe-targets.sh <hosts.txt >probes.yml
exec awk -v port="${PORT:-9315}" '
  function refuse(cause) { print "probe-targets.sh: " cause > "/dev/stderr"; failed = 1; exit 1 }
  { sub(/^\357\273\277/, ""); sub(/#.*/, ""); gsub(/[,;\r"]/, " ") }
  NF == 0 { next }
  {
    if (hosts == 0) rails = NF - 1
    if (NF < 2 || NF - 1 != rails) refuse("line " NR " needs a host, and as many addresses as the first line")
    if ($1 !~ /^[A-Za-z0-9._-]+$/ || seen[tolower($1)]++) refuse("line " NR " does not start with the name of a further host")
    name[hosts + 0] = $1
    for (rail = 1; rail <= rails; rail++) {
      if ($(rail + 1) !~ /^[0-9A-Fa-f]*[.:][0-9A-Fa-f.:]+$/) refuse("line " NR " has something that is not an IP address")
      address[hosts + 0, rail] = $(rail + 1)
    }
    hosts++
  }
  END {
    if (failed) exit 1
    if (hosts < 2) refuse("it takes two hosts at least")
    steps[1]; steps[int(hosts / 3) + 1]; steps[int(2 * hosts / 3) + 1]
    for (from = 0; from < hosts; from++) for (rail = 1; rail <= rails; rail++) for (step in steps) {
      to = (from + step) % hosts
      if (to == from) continue
      printf "- targets: [\"%s:%d\"]\n", name[from], port
      printf "  labels: {from: \"%s\", to: \"%s\", rail: \"%d\", __param_source: \"%s\", __param_target: \"%s\"}\n",
        name[from], name[to], rail, address[from, rail], address[to, rail]
    }
  }'
