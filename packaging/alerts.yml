# Alert rules for Prometheus. They expect it to scrape /metrics on every master and agent of one cluster.
groups:
  - name: proffer
    rules:
      - alert: ProfferNoLeader
        expr: sum(proffer_leading) != 1 or absent(proffer_leading)
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "No single master leads"
          description: "Check the masters and ZooKeeper. Tasks run on, but nothing new starts."

      - alert: ProfferNoPolicyCanPlan
        expr: proffer_policy_alarm == 1
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "Every policy fails, so nothing is offered"
          description: "See `proffer policy status`, and activate a policy that works."

      - alert: ProfferPolicyFaults
        expr: sum without (kind) (increase(proffer_policy_faults_total[10m])) > 0
        labels:
          severity: warning
        annotations:
          summary: "A policy has faulted"
          description: "Save the round with `proffer policy capture FILE --fault`."

      - alert: ProfferGuardTripped
        expr: increase(proffer_policy_guard_trips_total[1h]) > 0
        labels:
          severity: warning
        annotations:
          summary: "A guard has taken an activation back"
          description: "`proffer history --about policy` says why."

      - alert: ProfferPolicyEjected
        expr: increase(proffer_policy_ejections_total[1h]) > 0
        labels:
          severity: warning
        annotations:
          summary: "A policy was ejected for its faults"
          description: "`proffer history --about policy` says which."

      - alert: ProfferGuardCannotCompare
        expr: proffer_policy_guard_cannot_compare == 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "A guard cannot pass"
          description: "`proffer policy status` gives the reason."

      - alert: ProfferSlowRounds
        expr: histogram_quantile(0.9, rate(proffer_round_duration_seconds_bucket[10m])) > 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Rounds take longer than a second"
          description: "See which link uses the fuel, in `proffer policy status`."

      - alert: ProfferRoleWaits
        expr: proffer_role_offer_wait_seconds > 300
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "A framework in {{ $labels.role }} has had no offer for minutes"
          description: "`proffer explain FRAMEWORK` says why."

      - alert: ProfferRoleNearItsLimit
        expr: proffer_role_resources{part="consumed"} / ignoring (part) proffer_role_resources{part="limit"} > 0.9
        for: 15m
        labels:
          severity: info
        annotations:
          summary: "{{ $labels.role }} has over 90% of its limit of {{ $labels.resource }}"
          description: "Raise it with `proffer quota set`, if it is meant to grow."

      - alert: ProfferAgentsDisconnected
        expr: proffer_agents_disconnected > 0
        for: 30s
        labels:
          severity: warning
        annotations:
          summary: "Some agents have lost their link"
          description: "`proffer agents disconnected` lists them."

      - alert: ProfferAgentHasNoMaster
        expr: proffer_agent_connected == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "This agent reaches no master"
          description: "Its log says why."
