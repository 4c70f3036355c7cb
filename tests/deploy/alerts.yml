# For promtool. In each case, the instances that are not expected must stay quiet.
rule_files: [../../k8s/monitoring/alerts.yml]

tests:
  - interval: 1m
    input_series:
      - { series: 'lowtide_jobs_total{instance="stuck", outcome="accepted"}', values: 7+0x90 }
      - { series: 'lowtide_run_state{instance="stuck", state="running"}', values: 1+0x90 }
      - { series: 'lowtide_waiting_by_plan{instance="stuck"}', values: 0+0x90 }
      - { series: 'lowtide_jobs_total{instance="moving", outcome="accepted"}', values: 0+1x90 }
      - { series: 'lowtide_run_state{instance="moving", state="running"}', values: 1+0x90 }
      - { series: 'lowtide_waiting_by_plan{instance="moving"}', values: 0+0x90 }
      - { series: 'lowtide_jobs_total{instance="by-plan", outcome="accepted"}', values: 7+0x90 }
      - { series: 'lowtide_run_state{instance="by-plan", state="running"}', values: 1+0x90 }
      - { series: 'lowtide_waiting_by_plan{instance="by-plan"}', values: 1+0x90 }
      - { series: 'lowtide_jobs_total{instance="ended", outcome="accepted"}', values: 7+0x90 }
      - { series: 'lowtide_run_state{instance="ended", state="running"}', values: 0+0x90 }
      - { series: 'lowtide_waiting_by_plan{instance="ended"}', values: 0+0x90 }
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="LowtideRunStalled", alertstate="firing"})
        eval_time: 50m
        exp_samples: []
      - expr: count by (instance) (ALERTS{alertname="LowtideRunStalled", alertstate="firing"})
        eval_time: 70m
        exp_samples: [{ labels: '{instance="stuck"}', value: 1 }]

  - interval: 1m
    input_series:
      - { series: 'lowtide_feed_lag_seconds{instance="late"}', values: 0+60x20 }
      - { series: 'lowtide_feed_lag_seconds{instance="well"}', values: 1+0x20 }
      - { series: 'lowtide_feed_known{instance="well", region="a"}', values: 1+0x20 }
      - { series: 'lowtide_feed_known{instance="blind", region="a"}', values: 1+0x20 }
      - { series: 'lowtide_feed_known{instance="blind", region="b"}', values: 0+0x20 }
      - { series: 'up{instance="down", job="lowtide-feed"}', values: 0+0x20 }
      - { series: 'up{instance="gone", job="lowtide-coordinator"}', values: 0+0x20 }
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="LowtideFeedStale", alertstate="firing"})
        eval_time: 2m
        exp_samples: []
      - expr: count by (instance) (ALERTS{alertname="LowtideFeedStale", alertstate="firing"})
        eval_time: 15m
        exp_samples: [{ labels: '{instance="late"}', value: 1 }, { labels: '{instance="blind"}', value: 1 }, { labels: '{instance="down"}', value: 1 }]
      - expr: count by (instance) (ALERTS{alertname="LowtideCoordinatorDown", alertstate="firing"})
        eval_time: 15m
        exp_samples: [{ labels: '{instance="gone"}', value: 1 }]

  - interval: 1m
    input_series:
      - { series: 'lowtide_carbon_grams_total{instance="ahead"}', values: 60+0x20 }
      - { series: 'lowtide_carbon_planned_grams{instance="ahead"}', values: 30+0x20 }
      - { series: 'lowtide_carbon_budget_grams{instance="ahead"}', values: 100+0x20 }
      - { series: 'lowtide_run_state{instance="ahead", state="running"}', values: 1+0x20 }
      - { series: 'lowtide_carbon_grams_total{instance="on-pace"}', values: 35+0x20 }
      - { series: 'lowtide_carbon_planned_grams{instance="on-pace"}', values: 30+0x20 }
      - { series: 'lowtide_carbon_budget_grams{instance="on-pace"}', values: 100+0x20 }
      - { series: 'lowtide_run_state{instance="on-pace", state="running"}', values: 1+0x20 }
      - { series: 'lowtide_carbon_grams_total{instance="ended"}', values: 60+0x20 }
      - { series: 'lowtide_carbon_planned_grams{instance="ended"}', values: 30+0x20 }
      - { series: 'lowtide_carbon_budget_grams{instance="ended"}', values: 100+0x20 }
      - { series: 'lowtide_run_state{instance="ended", state="running"}', values: 0+0x20 }
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="LowtideBudgetAheadOfPlan", alertstate="firing"})
        eval_time: 15m
        exp_samples: [{ labels: '{instance="ahead"}', value: 1 }]

  - interval: 1m
    input_series:
      - { series: 'lowtide_jobs_total{instance="many", outcome="accepted"}', values: 0+2x20 }
      - { series: 'lowtide_jobs_total{instance="many", outcome="refused"}', values: 0+1x20 }
      - { series: 'lowtide_jobs_total{instance="few", outcome="accepted"}', values: 0+20x20 }
      - { series: 'lowtide_jobs_total{instance="few", outcome="refused"}', values: 0+1x20 }
      - { series: 'lowtide_jobs_total{instance="once", outcome="accepted"}', values: 0+0x20 }
      - { series: 'lowtide_jobs_total{instance="once", outcome="refused"}', values: 0 1+0x19 }
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="LowtideUpdatesRefused", alertstate="firing"})
        eval_time: 15m
        exp_samples: [{ labels: '{instance="many"}', value: 1 }]
