# Links lead to the status page of the exporter that was scraped. Change `http` if it speaks TLS.
groups:
  - name: infiniband-recording
    rules:
      - record: infiniband:switch_port_transmit_bytes:rate5m
        expr: rate(infiniband_switch_port_transmit_data_bytes_total[5m])
      - record: infiniband:switch_port_transmit_load:ratio
        expr: infiniband:switch_port_transmit_bytes:rate5m / infiniband_switch_port_rate_bytes_per_second
      # 1 for each RoCE v2 GID that can be routed.
      - record: infiniband:host_roce_v2_gid:present
        expr: max by (job, instance, device, port, index) (infiniband_host_gid_info{type="roce_v2", gid!~"fe80:.*"})

  - name: infiniband-findings
    rules:
      # One cause is one alert. A head stands for the daemons that it watches. Without one, the fabric's finding stands for
      # the host's port that is down, and that port for the count that it lowers.
      - record: infiniband:has_head
        expr: max by (job, instance) (infiniband_watched_info and on (id) infiniband_cluster_watches_info)
      - record: infiniband:finding:unfolded
        expr: >-
          infiniband_finding_info{severity!="info"}
          unless on (job, instance) infiniband:has_head
          unless on (job, instance, guid, port) infiniband_lost_uplink_info
          unless (infiniband_finding_info{check="port_down"} and on (guid) label_replace(
            max by (adapter_guid) (infiniband_cut_off_info or infiniband_link_down_info), "guid", "$1", "adapter_guid", "(.+)"))
          unless (infiniband_finding_info{check="ports_missing", name=""}
            and on (job, instance) infiniband_finding_info{check="port_down", severity="critical", name=""})
      - record: infiniband:hosts_cut_off:count
        expr: >-
          count by (job, peer) (count by (job, peer, instance) (
            infiniband:finding:unfolded{check=~"port_down|bond_degraded", name="", peer!=""})) > 2
      # A page is for what hurts many. A fault of one host or one cable is a ticket, however grave it is there.
      - alert: InfiniBandCritical
        expr: infiniband:finding:unfolded{severity="critical", device="", check!~"ports_missing|link_.*|cable_.*"}
        for: 1m
        annotations: &finding
          summary: >-
            {{ $labels.check }}:
            {{ if $labels.device }}{{ or $labels.name $labels.instance }} {{ $labels.device }}
            {{- else if eq $labels.check "ports_missing" }}{{ or $labels.name $labels.instance }}
            {{- else }}{{ or $labels.name $labels.guid "the fabric" }}{{ end }}
            {{- with $labels.port }} port {{ . }}{{ end }}
            {{- with $labels.peer }} to {{ . }}{{ end }}
            {{- with $labels.netdev }} ({{ . }}){{ end }}
            {{- with printf "count by (host) (infiniband_cut_off_info{guid=%q, host!=''})" $labels.guid | query | sortByLabel "host" }}; behind it are
            {{- range . }} {{ .Labels.host }}{{ end }}{{ end }}
          page_url: >-
            http://{{ $labels.instance }}/#/
            {{- if and $labels.name (or $labels.device (eq $labels.check "ports_missing")) }}hosts?host={{ $labels.name | urlquery }}
            {{- else if $labels.device }}host?device={{ $labels.device | urlquery }}
            {{- else if eq $labels.check "ports_missing" }}host
            {{- else if and $labels.guid $labels.port }}cable/{{ $labels.guid }}/{{ $labels.port }}
            {{- else if $labels.guid }}device/{{ $labels.guid }}{{ end }}
          runbook_url: "http://{{ $labels.instance }}/#/runbook/{{ $labels.check }}"
      - alert: InfiniBandWarning
        expr: >-
          infiniband:finding:unfolded
          unless infiniband:finding:unfolded{severity="critical", device="", check!~"ports_missing|link_.*|cable_.*"}
          unless (infiniband:finding:unfolded{check=~"port_down|bond_degraded"} and on (job, peer) infiniband:hosts_cut_off:count)
        for: 2m # Well inside the five minutes for which a burst of errors stays a finding.
        labels: {severity: warning}
        annotations: *finding
      - alert: InfiniBandUplinksLost
        expr: infiniband_uplinks_left_ratio unless on (job, instance) infiniband:has_head
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ or $labels.name $labels.guid }} has {{ $value | humanizePercentage }} of its uplink bandwidth left"
          page_url: "http://{{ $labels.instance }}/#/device/{{ $labels.guid }}"
          runbook_url: "http://{{ $labels.instance }}/#/runbook/link_down"
      # With a head, this is its finding port_down at that switch.
      - alert: RoCESwitchDown
        expr: infiniband:hosts_cut_off:count
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} hosts have lost their links to {{ $labels.peer }}"
          description: Look at that switch, its power and its log, before any of the cables.
      - alert: InfiniBandFindingsHidden
        expr: infiniband_findings_hidden{severity!="info"} > 0 unless on (job, instance) infiniband:has_head
        for: 2m
        annotations:
          summary: "{{ $labels.instance }}: {{ $value }} more {{ $labels.check }} findings have no alert of their own"
          page_url: "http://{{ $labels.instance }}/#/findings"
          runbook_url: "http://{{ $labels.instance }}/#/runbook/{{ $labels.check }}"
      - alert: InfiniBandJobAffected
        expr: count by (job, instance, job_id, user, check) (infiniband_job_finding_info{severity!="info", exposure="direct"})
        for: 2m
        labels: {severity: info}
        annotations:
          summary: "Job {{ $labels.job_id }} of {{ $labels.user }} has {{ $labels.check }} at its own links or switches; see check --job={{ $labels.job_id }}"
          runbook_url: "http://{{ $labels.instance }}/#/runbook/{{ $labels.check }}"

  # Bit errors and modules past their limits are findings. These series change every few minutes at most.
  - name: infiniband-physical
    interval: 2m
    rules:
      - record: infiniband:switch_phy_raw_ber:ratio30m
        expr: increase(infiniband_switch_phy_corrected_bits_total[30m]) / (increase(infiniband_switch_phy_received_bits_total[30m]) > 0)
      - record: infiniband:switch_cable_receive_margin:decibels
        expr: 10 * log10(clamp_min(infiniband_switch_cable_receive_power_min_watts, 1e-7) / (infiniband_switch_cable_receive_power_low_limit_watts > 0))
      # From 14 days on, the finding cable_fading takes over.
      - alert: InfiniBandLightFades
        expr: >-
          (infiniband_switch_cable_days_to_limit > 14 < 30)
          * on (job, instance, guid, port) group_left (switch, uplink) infiniband_switch_uplink_info
          or infiniband_hca_cable_days_to_limit > 14 < 30
          or infiniband_host_cable_days_to_limit > 14 < 30
        for: 30m
        labels: {severity: info}
        annotations:
          summary: >-
            {{ if $labels.device }}{{ $labels.instance }} {{ $labels.device }}{{ else }}{{ or $labels.switch $labels.guid }}{{ end }}
            port {{ $labels.port }}{{ with $labels.uplink }} to {{ . }}{{ end }}:
            the light is fading, and reaches its limit in {{ printf "%.0f" $value }} days
          page_url: >-
            http://{{ $labels.instance }}/#/links?since=30d&match={{ or $labels.device $labels.guid | urlquery }}/{{ $labels.port }}
          runbook_url: "http://{{ $labels.instance }}/#/runbook/cable_fading"

  # An adapter is compared with those of the same name, since a host's adapters can serve different networks.
  - name: infiniband-fleet
    rules:
      - alert: RoCEPFCDiffers
        expr: >-
          abs(infiniband_roce_pfc_enabled - on (job, device, priority) group_left
          avg by (job, device, priority) (infiniband_roce_pfc_enabled)) > 0.5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} {{ $labels.netdev }}: PFC on priority {{ $labels.priority }} differs from most hosts"
          runbook_url: &fleet "http://{{ $labels.instance }}/#/runbook/fleet_difference"
      - alert: RoCEECNDiffers
        expr: >-
          abs(infiniband_roce_ecn_enabled - on (job, device, priority, role) group_left
          avg by (job, device, priority, role) (infiniband_roce_ecn_enabled)) > 0.5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} {{ $labels.netdev }}: ECN ({{ $labels.role }}) on priority {{ $labels.priority }} differs from most hosts"
          runbook_url: *fleet
      # Each port that has no RoCE v2 GID at the index where more than half of all ports have one.
      - alert: RoCEGIDIndexDiffers
        expr: >-
          max without (index) (infiniband:host_roce_v2_gid:present)
          * on (job, device) group_left (index) topk by (job, device) (1,
            count by (job, device, index) (infiniband:host_roce_v2_gid:present)
            > on (job, device) group_left count by (job, device) (max without (index) (infiniband:host_roce_v2_gid:present)) / 2)
          unless infiniband:host_roce_v2_gid:present
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} {{ $labels.device }} port {{ $labels.port }}: no RoCE v2 GID at index {{ $labels.index }}, unlike most hosts"
          runbook_url: *fleet
      - alert: RDMAMTUDiffers
        expr: >-
          (infiniband_host_active_mtu_bytes and infiniband_host_state_id == 4)
          != on (job, device, port) group_left
          quantile by (job, device, port) (0.5, infiniband_host_active_mtu_bytes and infiniband_host_state_id == 4)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} {{ $labels.device }} port {{ $labels.port }}: an RDMA MTU of {{ $value }} differs from most hosts"
          runbook_url: *fleet
      - alert: RDMAFirmwareDiffers
        expr: >-
          infiniband_host_info{firmware_version!=""} and on (job, board_id, firmware_version) (
            count by (job, board_id, firmware_version) (infiniband_host_info)
            < on (job, board_id) group_left max by (job, board_id) (count by (job, board_id, firmware_version) (infiniband_host_info)))
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.instance }} {{ $labels.device }}: firmware {{ $labels.firmware_version }} differs from most {{ $labels.board_id }} boards"
          runbook_url: *fleet

  - name: infiniband-exporter
    rules:
      # It has read a fabric, or watched other daemons. That is kept while it cannot be scraped, or cannot read.
      - record: infiniband:watches_many
        expr: >-
          group by (job, instance) (
            infiniband_up == 1 or infiniband_cluster_host_status
            or (last_over_time(infiniband:watches_many[15m]) and on (job, instance) (up == 0 or infiniband_up == 0)))
      - alert: InfiniBandExporterDown
        expr: up{job=~"infiniband.*"} == 0 unless on (job, instance) infiniband:watches_many
        for: 5m
        labels: {severity: warning}
        annotations: &exporter_down
          summary: "{{ $labels.instance }}: the exporter cannot be scraped"
          # Its page is down too, so the advice is here.
          description: >-
            Faults may go unseen. See whether the host is up, and then run `systemctl status infiniband_exporter` there.
            If the exporter runs, the error of this target in Prometheus says why the scrape fails.
      - alert: InfiniBandExporterDown
        expr: up{job=~"infiniband.*"} == 0 and on (job, instance) infiniband:watches_many
        for: 5m
        labels: {severity: critical}
        annotations: *exporter_down
      - alert: InfiniBandFabricUnreadable
        expr: infiniband_up == 0 unless on (job, instance) infiniband:watches_many
        for: 5m
        labels: {severity: warning}
        annotations: &unreadable
          summary: "{{ $labels.instance }}: the exporter cannot read the fabric"
          runbook_url: &no_data "http://{{ $labels.instance }}/#/runbook/no_data"
      - alert: InfiniBandFabricUnreadable
        expr: infiniband_up == 0 and on (job, instance) infiniband:watches_many
        for: 5m
        labels: {severity: critical}
        annotations: *unreadable
      - alert: InfiniBandVerdictInconclusive
        expr: >-
          infiniband_findings_conclusive == 0 unless infiniband_up == 0 unless on (job, instance) infiniband:has_head
          unless ignoring (code) infiniband_doubts{code="nothing_checked"} > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }}: some devices are not being read, so faults may go unseen"
          page_url: "http://{{ $labels.instance }}/#/findings"
          runbook_url: *no_data
      - alert: InfiniBandNoDevice
        expr: infiniband_doubts{code="nothing_checked"} > 0 unless ignoring (code) infiniband_up == 0 unless on (job, instance) infiniband:has_head
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has no RDMA device, so there is nothing to check"
          runbook_url: "http://{{ $labels.instance }}/#/runbook/no_device"
      - alert: InfiniBandStateUnwritable
        expr: infiniband_exporter_state_healthy == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }}: the state directory cannot be written, so a restart would forget findings and events"
          runbook_url: *no_data
      - alert: InfiniBandCollectionTimesOut
        expr: infiniband_exporter_collect_timeouts > 0
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.instance }}: the {{ $labels.collector }} collector keeps running out of time"
          runbook_url: *no_data
      - alert: InfiniBandTextfileStale
        expr: time() - min without (collector) (infiniband_exporter_last_execution) > 1800
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }}: the InfiniBand textfile was last written {{ $value | humanizeDuration }} ago"
          # This instance is node_exporter, which has no runbook.
          description: >-
            Faults may go unseen. Check the timer or the cron job that runs `infiniband_exporter --exporter.runonce`,
            and whether an earlier run still holds its lock.

  # The labels from, to and rail come from probe-targets.sh.
  - name: rdma-probe
    rules:
      - record: infiniband:probe_success
        expr: infiniband_probe_success unless infiniband_probe_conclusive == 0
      - record: infiniband:probe_host_fails
        expr: >-
          max by (job, host, rail) (
            label_replace(max by (job, from, rail) (infiniband:probe_success) == 0 and count by (job, from, rail) (infiniband:probe_success) > 1, "host", "$1", "from", "(.+)")
            or label_replace(max by (job, to, rail) (infiniband:probe_success) == 0 and count by (job, to, rail) (infiniband:probe_success) > 1, "host", "$1", "to", "(.+)")
          ) + 1
      - alert: RDMAProbeHostFails
        expr: infiniband:probe_host_fails
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.host }}: RDMA with each of its peers fails on rail {{ $labels.rail }}"
          # This alert joins the probes of several exporters, and so has no instance to link to.
          description: >-
            Begin with that host's own findings, from `infiniband_exporter check` there. Then run
            `infiniband_exporter probe PEER-ADDRESS`, which names the stage that fails and its likely cause.
      # Only what neither end is to blame for, so that a host that was just repaired leaves no alerts for its paths.
      - record: infiniband:probe_path_success
        expr: >-
          infiniband:probe_success
          unless on (job, from, rail) label_replace(infiniband:probe_host_fails, "from", "$1", "host", "(.+)")
          unless on (job, to, rail) label_replace(infiniband:probe_host_fails, "to", "$1", "host", "(.+)")
      - alert: RDMAProbePathFails
        expr: >-
          avg_over_time(infiniband:probe_path_success[15m]) <= 0.8
          and count_over_time(infiniband:probe_path_success[15m]) - sum_over_time(infiniband:probe_path_success[15m]) >= 3
          and infiniband:probe_path_success
        labels: {severity: warning}
        annotations:
          summary: "RDMA from {{ $labels.from }} to {{ $labels.to }} fails on rail {{ $labels.rail }}, and both reach other hosts"
          runbook_url: &probe_fails "http://{{ $labels.instance }}/#/runbook/probe_fails"
      - alert: RDMAProbeNotRunning
        expr: max by (job, instance) (up{job=~"rdma-probe.*"} == 0 or infiniband_probe_conclusive == 0) unless on (instance) up{job=~"infiniband.*"} == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not make its probes; `infiniband_exporter probe --url` says why"
          runbook_url: *probe_fails
