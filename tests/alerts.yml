# For `promtool test rules`. A healthy cluster raises no alert, and each fault raises its own.
rule_files: [../packaging/alerts.yml]
evaluation_interval: 1m
tests:
  - interval: 1m
    # All is well for half an hour.
    input_series:
      - {series: 'proffer_leading', values: '1x30 0x30'}
      - {series: 'proffer_policy_alarm', values: '0x30 1x30'}
      - {series: 'proffer_policy_faults_total{kind="trap"}', values: '0x30 1+1x30'}
      - {series: 'proffer_policy_guard_trips_total', values: '0x30 1x30'}
      - {series: 'proffer_policy_ejections_total', values: '0x30 1x30'}
      - {series: 'proffer_policy_guard_cannot_compare', values: '0x30 1x30'}
      - {series: 'proffer_round_duration_seconds_bucket{le="0.1"}', values: '0+60x30 1800x30'}
      - {series: 'proffer_round_duration_seconds_bucket{le="10"}', values: '0+60x61'}
      - {series: 'proffer_round_duration_seconds_bucket{le="+Inf"}', values: '0+60x61'}
      - {series: 'proffer_role_offer_wait_seconds{role="web"}', values: '2x30 400x30'}
      - {series: 'proffer_role_resources{role="web",resource="cpus",part="consumed"}', values: '2x30 4x30'}
      - {series: 'proffer_role_resources{role="web",resource="cpus",part="limit"}', values: '4x61'}
      - {series: 'proffer_agents_disconnected', values: '0x30 1x30'}
      - {series: 'proffer_agent_connected', values: '1x30 0x30'}
    promql_expr_test:
      - expr: count(ALERTS)
        eval_time: 30m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 60m
        exp_samples:
          - {labels: '{alertname="ProfferNoLeader"}', value: 1}
          - {labels: '{alertname="ProfferNoPolicyCanPlan"}', value: 1}
          - {labels: '{alertname="ProfferPolicyFaults"}', value: 1}
          - {labels: '{alertname="ProfferGuardTripped"}', value: 1}
          - {labels: '{alertname="ProfferPolicyEjected"}', value: 1}
          - {labels: '{alertname="ProfferGuardCannotCompare"}', value: 1}
          - {labels: '{alertname="ProfferSlowRounds"}', value: 1}
          - {labels: '{alertname="ProfferRoleWaits"}', value: 1}
          - {labels: '{alertname="ProfferRoleNearItsLimit"}', value: 1}
          - {labels: '{alertname="ProfferAgentsDisconnected"}', value: 1}
          - {labels: '{alertname="ProfferAgentHasNoMaster"}', value: 1}
