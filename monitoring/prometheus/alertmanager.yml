# An example. A rack that loses power sends one message for each check, and not one for each cable.
route:
  receiver: tickets
  group_by: [alertname, job, check]
  group_wait: 1m # A fault shows in several sweeps' findings.
  group_interval: 15m
  repeat_interval: 12h
  routes:
    - matchers: [severity="critical"]
      receiver: pager
      repeat_interval: 1h
    - matchers: [alertname="InfiniBandJobAffected"]
      group_by: [alertname, job_id]

inhibit_rules:
  # Without a subnet manager, or without counters, the other findings of that fabric are mostly its consequences.
  - source_matchers: [check=~"sm_missing|counters_unreachable"]
    target_matchers: [severity="warning"]
    equal: [job]

receivers:
  - name: tickets
  - name: pager
