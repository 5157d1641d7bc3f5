# promtool test rules rules_test.yml. In each test only `bad` may fire, and not before its time.
rule_files: [rules.yml]
evaluation_interval: 1m
tests:
  - name: findings
    interval: 1m
    input_series:
      - series: infiniband_finding_info{instance="head:9315", check="link_errors", severity="warning", guid="0x1", port="7", name="leaf3", peer="node42 mlx5_0"}
        values: 1x5
      - series: infiniband_finding_info{instance="head:9315", check="sm_missing", severity="critical"}
        values: 1x5
      - series: infiniband_finding_info{instance="gpu1:9315", check="port_down", severity="critical", port="1", device="mlx5_0", netdev="ib0"}
        values: 1x5
      - series: infiniband_finding_info{instance="head:9315", check="sm_no_standby", severity="info"}
        values: 1x5
    alert_rule_test:
      - {eval_time: 0m, alertname: InfiniBandCritical}
      - {eval_time: 1m, alertname: InfiniBandWarning}
      - eval_time: 3m
        alertname: InfiniBandWarning
        exp_alerts:
          - exp_labels: {instance: "head:9315", check: link_errors, severity: warning, guid: "0x1", port: "7", name: leaf3, peer: node42 mlx5_0}
            exp_annotations:
              summary: "link_errors: leaf3 port 7 to node42 mlx5_0"
              page_url: http://head:9315/#/cable/0x1/7
              runbook_url: http://head:9315/#/runbook/link_errors
          - exp_labels: {instance: "gpu1:9315", check: port_down, severity: warning, port: "1", device: mlx5_0, netdev: ib0}
            exp_annotations:
              summary: "port_down: gpu1:9315 mlx5_0 port 1 (ib0)"
              page_url: http://gpu1:9315/#/host?device=mlx5_0
              runbook_url: http://gpu1:9315/#/runbook/port_down
      - eval_time: 3m
        alertname: InfiniBandCritical
        exp_alerts:
          - exp_labels: {instance: "head:9315", check: sm_missing, severity: critical}
            exp_annotations:
              summary: "sm_missing: the fabric"
              page_url: http://head:9315/#/
              runbook_url: http://head:9315/#/runbook/sm_missing

  - name: a dead leaf pages once, and another host's faults still do
    interval: 1m
    input_series:
      - {series: 'infiniband_finding_info{job="fabric", instance="head", check="device_unresponsive", severity="critical", guid="0x1", name="leaf3"}', values: 1x5}
      - {series: 'infiniband_cut_off_info{job="fabric", instance="head", guid="0x1", adapter_guid="0xb", host="gpu2"}', values: 1x5}
      - {series: 'infiniband_cut_off_info{job="fabric", instance="head", guid="0x1", adapter_guid="0xa", host="gpu1"}', values: 1x5}
      - {series: 'infiniband_finding_info{instance="gpu1", check="port_down", severity="critical", guid="0xa", port="1", device="mlx5_0"}', values: 1x5}
      - {series: 'infiniband_finding_info{instance="gpu1", check="ports_missing", severity="critical"}', values: 1x5}
      - {series: 'infiniband_finding_info{instance="gpu2", check="port_down", severity="critical", guid="0xb", port="1", device="mlx5_0"}', values: 1x5}
      - {series: 'infiniband_finding_info{instance="gpu3", check="port_down", severity="critical", guid="0xc", port="1", device="mlx5_0"}', values: 1x5}
      - {series: 'infiniband_finding_info{instance="gpu4", check="ports_missing", severity="critical"}', values: 1x5}
    alert_rule_test:
      - eval_time: 3m
        alertname: InfiniBandCritical
        exp_alerts:
          - exp_labels: {job: fabric, instance: head, check: device_unresponsive, severity: critical, guid: "0x1", name: leaf3}
            exp_annotations:
              summary: "device_unresponsive: leaf3; behind it are gpu1 gpu2"
              page_url: http://head/#/device/0x1
              runbook_url: http://head/#/runbook/device_unresponsive
      - eval_time: 3m
        alertname: InfiniBandWarning
        exp_alerts:
          - exp_labels: {instance: gpu3, check: port_down, severity: warning, guid: "0xc", port: "1", device: mlx5_0}
            exp_annotations:
              summary: "port_down: gpu3 mlx5_0 port 1"
              page_url: http://gpu3/#/host?device=mlx5_0
              runbook_url: http://gpu3/#/runbook/port_down
          - exp_labels: {instance: gpu4, check: ports_missing, severity: warning}
            exp_annotations:
              summary: "ports_missing: gpu4"
              page_url: http://gpu4/#/host
              runbook_url: http://gpu4/#/runbook/ports_missing

  - name: alerts go by impact, and come from the head while it watches
    interval: 1m
    input_series:
      - {series: 'infiniband_finding_info{instance="head", check="pcie_errors", severity="critical", name="gpu1", device="mlx5_0"}', values: 1x4 stale}
      - {series: 'infiniband_cluster_watches_info{instance="head", host="gpu1", id="7"}', values: 1x4 stale}
      - {series: 'infiniband_watched_info{instance="gpu1", id="7"}', values: 1x10}
      - {series: 'infiniband_finding_info{instance="gpu1", check="pcie_errors", severity="critical", device="mlx5_0"}', values: 1x10}
    promql_expr_test:
      - eval_time: 4m
        expr: &by_impact count by (alertname, instance, severity) (ALERTS{alertstate="firing"})
        exp_samples: [{labels: '{alertname="InfiniBandWarning", instance="head", severity="warning"}', value: 1}]
      - eval_time: 9m
        expr: *by_impact
        exp_samples: [{labels: '{alertname="InfiniBandWarning", instance="gpu1", severity="warning"}', value: 1}]

  - name: without a head, a pulled cable is one ticket, and a switch or most of its uplinks one page
    interval: 1m
    input_series:
      - {series: 'infiniband_finding_info{instance="cable", check="link_down", severity="warning", guid="0x1", port="1"}', values: 1x5}
      - {series: 'infiniband_link_down_info{instance="cable", adapter_guid="0xa"}', values: 1x5}
      - {series: 'infiniband_finding_info{instance="gpu1", check="port_down", severity="critical", guid="0xa", port="1", device="mlx5_0"}', values: 1x5}
      - {series: 'infiniband_finding_info{instance="leaf", check="link_down", severity="warning", guid="0x2", port="9"}', values: 1x5}
      - {series: 'infiniband_lost_uplink_info{instance="leaf", guid="0x2", port="9"}', values: 1x5}
      - {series: 'infiniband_uplinks_left_ratio{instance="leaf", guid="0x2", name="leaf2"}', values: 0.25x5}
      - {series: 'infiniband_finding_info{instance="roce1", check="port_down", severity="critical", device="mlx5_0", peer="tor1"}', values: 1x5}
      - {series: 'infiniband_finding_info{instance="roce2", check="port_down", severity="critical", device="mlx5_0", peer="tor1"}', values: 1x5}
      - {series: 'infiniband_finding_info{instance="roce3", check="bond_degraded", severity="warning", device="mlx5_0", peer="tor1"}', values: 1x5}
    promql_expr_test:
      - eval_time: 4m
        expr: *by_impact
        exp_samples:
          - {labels: '{alertname="InfiniBandWarning", instance="cable", severity="warning"}', value: 1}
          - {labels: '{alertname="InfiniBandUplinksLost", instance="leaf", severity="critical"}', value: 1}
          - {labels: '{alertname="RoCESwitchDown", severity="critical"}', value: 1}
    alert_rule_test:
      - eval_time: 4m
        alertname: InfiniBandUplinksLost
        exp_alerts:
          - exp_labels: {instance: leaf, guid: "0x2", name: leaf2, severity: critical}
            exp_annotations:
              summary: leaf2 has 25% of its uplink bandwidth left
              page_url: http://leaf/#/device/0x2
              runbook_url: http://leaf/#/runbook/link_down

  - name: a fabric's exporter that goes blind pages for as long as that lasts, and a host's is a ticket
    interval: 1m
    input_series:
      - {series: 'up{job="infiniband", instance="dead"}', values: 1 1 0x100}
      - {series: 'infiniband_up{job="infiniband", instance="dead"}', values: 1 1 stale}
      - {series: 'infiniband_up{job="infiniband", instance="cut_off"}', values: 1 1 0x100}
      - {series: 'up{job="infiniband", instance="host"}', values: 1 1 0x100}
    promql_expr_test:
      - eval_time: 90m
        expr: *by_impact
        exp_samples:
          - {labels: '{alertname="InfiniBandExporterDown", instance="dead", severity="critical"}', value: 1}
          - {labels: '{alertname="InfiniBandFabricUnreadable", instance="cut_off", severity="critical"}', value: 1}
          - {labels: '{alertname="InfiniBandExporterDown", instance="host", severity="warning"}', value: 1}

  - name: fleet
    interval: 1m
    input_series:
      - {series: 'infiniband_roce_pfc_enabled{instance="a", priority="3"}', values: 1x20}
      - {series: 'infiniband_roce_pfc_enabled{instance="b", priority="3"}', values: 1x20}
      - {series: 'infiniband_roce_pfc_enabled{instance="bad", priority="3"}', values: 0x20}
      - {series: 'infiniband_roce_pfc_enabled{instance="a", priority="4"}', values: 0x20}
      - {series: 'infiniband_roce_ecn_enabled{instance="a", priority="3", role="rp"}', values: 1x20}
      - {series: 'infiniband_roce_ecn_enabled{instance="b", priority="3", role="rp"}', values: 1x20}
      - {series: 'infiniband_roce_ecn_enabled{instance="bad", priority="3", role="rp"}', values: 0x20}
      - {series: 'infiniband_roce_ecn_enabled{instance="other_job", job="lossy", priority="3", role="rp"}', values: 0x20}
      - {series: 'infiniband_host_gid_info{instance="a", index="3", type="roce_v2", gid="0000:1"}', values: 1x20}
      - {series: 'infiniband_host_gid_info{instance="b", index="3", type="roce_v2", gid="0000:2"}', values: 1x20}
      - {series: 'infiniband_host_gid_info{instance="b", index="7", type="roce_v2", gid="2001:2"}', values: 1x20}
      - {series: 'infiniband_host_gid_info{instance="bad", index="3", type="roce_v2", gid="fe80:3"}', values: 1x20}
      - {series: 'infiniband_host_gid_info{instance="bad", index="5", type="roce_v2", gid="0000:3"}', values: 1x20}
      - {series: 'infiniband_roce_pfc_enabled{instance="a", device="front_end", priority="3"}', values: 0x20}
      - {series: 'infiniband_host_state_id{instance="a", device="front_end"}', values: 4x20}
      - {series: 'infiniband_host_active_mtu_bytes{instance="a", device="front_end"}', values: 1024x20}
      - {series: 'infiniband_host_state_id{instance="a"}', values: 4x20}
      - {series: 'infiniband_host_state_id{instance="b"}', values: 4x20}
      - {series: 'infiniband_host_state_id{instance="bad"}', values: 4x20}
      - {series: 'infiniband_host_state_id{instance="spare"}', values: 1x20}
      - {series: 'infiniband_host_active_mtu_bytes{instance="a"}', values: 4096x20}
      - {series: 'infiniband_host_active_mtu_bytes{instance="b"}', values: 4096x20}
      - {series: 'infiniband_host_active_mtu_bytes{instance="bad"}', values: 1024x20}
      - {series: 'infiniband_host_active_mtu_bytes{instance="spare"}', values: 1024x20}
      - {series: 'infiniband_host_info{instance="a", board_id="X", firmware_version="2"}', values: 1x20}
      - {series: 'infiniband_host_info{instance="b", board_id="X", firmware_version="2"}', values: 1x20}
      - {series: 'infiniband_host_info{instance="bad", board_id="X", firmware_version="1"}', values: 1x20}
      - {series: 'infiniband_host_info{instance="other_board", board_id="Y", firmware_version="9"}', values: 1x20}
    promql_expr_test:
      - {eval_time: 10m, expr: &firing 'count by (alertname, instance) (ALERTS{alertstate="firing"})'}
      - eval_time: 20m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="RoCEPFCDiffers", instance="bad"}', value: 1}
          - {labels: '{alertname="RoCEECNDiffers", instance="bad"}', value: 1}
          - {labels: '{alertname="RoCEGIDIndexDiffers", instance="bad"}', value: 1}
          - {labels: '{alertname="RDMAMTUDiffers", instance="bad"}', value: 1}
          - {labels: '{alertname="RDMAFirmwareDiffers", instance="bad"}', value: 1}

  - name: exporter
    interval: 1m
    input_series:
      - {series: 'up{job="infiniband", instance="good"}', values: 1x40}
      - {series: 'up{job="infiniband", instance="bad"}', values: 0x40}
      - {series: 'up{job="node", instance="not_ours"}', values: 0x40}
      - {series: 'infiniband_up{instance="good"}', values: 1x40}
      - {series: 'infiniband_up{instance="bad"}', values: 0x40}
      - {series: 'infiniband_findings_conclusive{instance="good"}', values: 0 0 1x38}
      - {series: 'infiniband_findings_conclusive{instance="bad"}', values: 0x40}
      - {series: 'infiniband_findings_conclusive{instance="bad", job="readable"}', values: 0x40}
      - {series: 'infiniband_findings_conclusive{instance="bare"}', values: 0x40}
      - {series: 'infiniband_doubts{instance="bare", code="nothing_checked"}', values: 1x40}
      - {series: 'infiniband_exporter_state_healthy{instance="good"}', values: 1x40}
      - {series: 'infiniband_exporter_state_healthy{instance="bad"}', values: 0x40}
      - {series: 'infiniband_exporter_collect_timeouts{instance="good"}', values: 1 0x39}
      - {series: 'infiniband_exporter_collect_timeouts{instance="bad"}', values: 3x40}
      - {series: 'infiniband_exporter_last_execution{instance="good", collector="switch-runonce"}', values: 0+60x40}
      - {series: 'infiniband_exporter_last_execution{instance="bad", collector="switch-runonce"}', values: 0x40}
    promql_expr_test:
      - {eval_time: 4m, expr: *firing}
      - eval_time: 35m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="InfiniBandExporterDown", instance="bad"}', value: 1}
          - {labels: '{alertname="InfiniBandFabricUnreadable", instance="bad"}', value: 1}
          - {labels: '{alertname="InfiniBandVerdictInconclusive", instance="bad"}', value: 1}
          - {labels: '{alertname="InfiniBandNoDevice", instance="bare"}', value: 1}
          - {labels: '{alertname="InfiniBandStateUnwritable", instance="bad"}', value: 1}
          - {labels: '{alertname="InfiniBandCollectionTimesOut", instance="bad"}', value: 1}
          - {labels: '{alertname="InfiniBandTextfileStale", instance="bad"}', value: 1}

  - name: load
    interval: 1m
    input_series:
      - {series: 'infiniband_switch_port_transmit_data_bytes_total{guid="0x1", port="1"}', values: 0+1500x10}
      - {series: 'infiniband_switch_port_rate_bytes_per_second{guid="0x1", port="1"}', values: 100x10}
    promql_expr_test:
      - eval_time: 10m
        expr: infiniband:switch_port_transmit_load:ratio
        exp_samples:
          - {labels: 'infiniband:switch_port_transmit_load:ratio{guid="0x1", port="1"}', value: 0.25}

  - name: physical
    interval: 2m
    input_series:
      - {series: 'infiniband_switch_cable_days_to_limit{instance="bad"}', values: 40x10 20x30}
      - {series: 'infiniband_switch_cable_days_to_limit{instance="always_weak"}', values: 90x40}
      - {series: 'infiniband_host_cable_days_to_limit{instance="bad_host", device="mlx5_0", port="1"}', values: 40x10 20x30}
      - {series: 'infiniband_host_cable_days_to_limit{instance="has_a_finding"}', values: 10x40}
      - {series: 'infiniband_switch_uplink_info{instance="bad", switch="leaf3"}', values: 1x40}
      - {series: 'infiniband_switch_uplink_info{instance="always_weak", switch="leaf3"}', values: 1x40}
    promql_expr_test:
      - {eval_time: 40m, expr: *firing}
      - eval_time: 70m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="InfiniBandLightFades", instance="bad"}', value: 1}
          - {labels: '{alertname="InfiniBandLightFades", instance="bad_host"}', value: 1}

  - name: jobs and the cap
    interval: 1m
    input_series:
      - {series: 'infiniband_findings_hidden{instance="bad", severity="warning"}', values: 7x5}
      - {series: 'infiniband_findings_hidden{instance="good", severity="info"}', values: 7x5}
      - {series: 'infiniband_job_finding_info{instance="bad", severity="warning", exposure="direct"}', values: 1x5}
      - {series: 'infiniband_job_finding_info{instance="good", severity="warning", exposure="path"}', values: 1x5}
    promql_expr_test:
      - {eval_time: 1m, expr: *firing}
      - eval_time: 3m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="InfiniBandFindingsHidden", instance="bad"}', value: 1}
          - {labels: '{alertname="InfiniBandJobAffected", instance="bad"}', value: 1}

  - name: probes
    interval: 1m
    input_series:
      # Nobody reaches c until minute 10. One path of four from a to b is broken, and one probe from b to a fails.
      - {series: 'infiniband_probe_success{instance="a", from="a", to="c"}', values: 0x9 1x20}
      - {series: 'infiniband_probe_success{instance="b", from="b", to="c"}', values: 0x9 1x20}
      - {series: 'infiniband_probe_success{instance="a", from="a", to="d"}', values: 1x30}
      - {series: 'infiniband_probe_success{instance="b", from="b", to="d"}', values: 1x30}
      - {series: 'infiniband_probe_success{instance="a", from="a", to="b"}', values: 1 1 1 0 1 1 1 0 1 1 1 0 1 1}
      - {series: 'infiniband_probe_success{instance="b", from="b", to="a"}', values: 1 0 1x20}
      - {series: 'up{instance="refusing", job="rdma-probe"}', values: 0x30}
      - {series: 'infiniband_probe_success{instance="unable", from="u", to="a"}', values: 0x30}
      - {series: 'infiniband_probe_success{instance="unable", from="u", to="b"}', values: 0x30}
      - {series: 'infiniband_probe_conclusive{instance="unable", from="u", to="a"}', values: 0x30}
      - {series: 'infiniband_probe_conclusive{instance="unable", from="u", to="b"}', values: 0x30}
    promql_expr_test:
      - eval_time: 5m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="RDMAProbeHostFails"}', value: 1}
      - eval_time: 12m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="RDMAProbePathFails", instance="a"}', value: 1}
          - {labels: '{alertname="RDMAProbeNotRunning", instance="refusing"}', value: 1}
          - {labels: '{alertname="RDMAProbeNotRunning", instance="unable"}', value: 1}
