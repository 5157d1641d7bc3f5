# Only one or two hosts should sweep the fabric. On every other host, take the # from the next line.
#collector.switch: false

# The daemon, every command and the node check read this file. Its keys are the flags' names: see
# `infiniband_exporter --help`. Restart the daemon after a change.

# The daemon's memory. Commands find the daemon through it.
state.directory: /var/lib/infiniband_exporter

# On a head node:
#collector.slurm: true
#fabric.expected-topology: plan.csv
#findings.silences: silences.yml

# On a compute node:
#findings.expect-ports: 8
#findings.expect-rate: 400G
