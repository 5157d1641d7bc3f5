#!/bin/bash
# Runs in the boot after driver.sh, with the state that that has left.
# shellcheck source=test/rig/guest/common.sh
source /mnt/common.sh

cp -a /mnt/sys /mnt/node /tmp/
without_boot_id /mnt/infiniband_exporter check --no-collector.switch --interval=0 --format=json --path.sysfs=/tmp/sys \
  --state.directory=/tmp/node >/mnt/after_reboot.json || true
