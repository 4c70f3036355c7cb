# For promtool. In each case, the namespaces that are not expected must stay quiet.
rule_files: [../../k8s/monitoring/alerts.yml]

tests:
  - interval: 1m
    input_series:
      - { series: 'lowtide_jobs_total{namespace="stuck", outcome="accepted"}', values: 7+0x90 }
      - { series: 'lowtide_run_state{namespace="stuck", state="running"}', values: 1+0x90 }
      - { series: 'lowtide_waiting_by_plan{namespace="stuck"}', values: 0+0x90 }
      - { series: 'lowtide_jobs_total{namespace="moving", outcome="accepted"}', values: 0+1x90 }
      - { series: 'lowtide_run_state{namespace="moving", state="running"}', values: 1+0x90 }
      - { series: 'lowtide_waiting_by_plan{namespace="moving"}', values: 0+0x90 }
      - { series: 'lowtide_jobs_total{namespace="by-plan", outcome="accepted"}', values: 7+0x90 }
      - { series: 'lowtide_run_state{namespace="by-plan", state="running"}', values: 1+0x90 }
      - { series: 'lowtide_waiting_by_plan{namespace="by-plan"}', values: 1+0x90 }
      - { series: 'lowtide_jobs_total{namespace="ended", outcome="accepted"}', values: 7+0x90 }
      - { series: 'lowtide_run_state{namespace="ended", state="running"}', values: 0+0x90 }
      - { series: 'lowtide_waiting_by_plan{namespace="ended"}', values: 0+0x90 }
    promql_expr_test:
      - expr: count by (namespace) (ALERTS{alertname="LowtideRunStalled", alertstate="firing"})
        eval_time: 50m
        exp_samples: []
      - expr: count by (namespace) (ALERTS{alertname="LowtideRunStalled", alertstate="firing"})
        eval_time: 70m
        exp_samples: [{ labels: '{namespace="stuck"}', value: 1 }]

  - interval: 1m
    input_series:
      - { series: 'lowtide_feed_lag_seconds{namespace="late"}', values: 0+60x20 }
      - { series: 'lowtide_feed_lag_seconds{namespace="well"}', values: 1+0x20 }
      - { series: 'lowtide_feed_known{namespace="well", region="a"}', values: 1+0x20 }
      - { series: 'lowtide_feed_known{namespace="blind", region="a"}', values: 1+0x20 }
      - { series: 'lowtide_feed_known{namespace="blind", region="b"}', values: 0+0x20 }
      - { series: 'up{namespace="down", job="lowtide-feed"}', values: 0+0x20 }
      - { series: 'up{namespace="gone", job="lowtide-coordinator"}', values: 1 1 stale }
      - { series: 'up{namespace="well", job="lowtide-coordinator"}', values: 1+0x20 }
      - { series: 'up{namespace="well", job="lowtide-feed"}', values: 1+0x20 }
    promql_expr_test:
      - expr: count by (namespace) (ALERTS{alertname="LowtideFeedStale", alertstate="firing"})
        eval_time: 2m
        exp_samples: []
      - expr: count by (namespace) (ALERTS{alertname="LowtideFeedStale", alertstate="firing"})
        eval_time: 15m
        exp_samples: [{ labels: '{namespace="late"}', value: 1 }, { labels: '{namespace="blind"}', value: 1 }, { labels: '{namespace="down"}', value: 1 }]
      - expr: count by (namespace) (ALERTS{alertname="LowtideCoordinatorDown", alertstate="firing"})
        eval_time: 15m
        exp_samples: [{ labels: '{namespace="gone"}', value: 1 }]

  - interval: 1m
    input_series:
      - { series: 'lowtide_carbon_grams_total{namespace="ahead"}', values: 60+0x20 }
      - { series: 'lowtide_carbon_planned_grams{namespace="ahead"}', values: 30+0x20 }
      - { series: 'lowtide_carbon_budget_grams{namespace="ahead"}', values: 100+0x20 }
      - { series: 'lowtide_run_state{namespace="ahead", state="running"}', values: 1+0x20 }
      - { series: 'lowtide_carbon_grams_total{namespace="on-pace"}', values: 35+0x20 }
      - { series: 'lowtide_carbon_planned_grams{namespace="on-pace"}', values: 30+0x20 }
      - { series: 'lowtide_carbon_budget_grams{namespace="on-pace"}', values: 100+0x20 }
      - { series: 'lowtide_run_state{namespace="on-pace", state="running"}', values: 1+0x20 }
      - { series: 'lowtide_carbon_grams_total{namespace="ended"}', values: 60+0x20 }
      - { series: 'lowtide_carbon_planned_grams{namespace="ended"}', values: 30+0x20 }
      - { series: 'lowtide_carbon_budget_grams{namespace="ended"}', values: 100+0x20 }
      - { series: 'lowtide_run_state{namespace="ended", state="running"}', values: 0+0x20 }
    promql_expr_test:
      - expr: count by (namespace) (ALERTS{alertname="LowtideBudgetAheadOfPlan", alertstate="firing"})
        eval_time: 15m
        exp_samples: [{ labels: '{namespace="ahead"}', value: 1 }]

  - interval: 1m
    input_series:
      - { series: 'lowtide_jobs_total{namespace="many", outcome="accepted"}', values: 0+2x20 }
      - { series: 'lowtide_jobs_total{namespace="many", outcome="refused"}', values: 0+1x20 }
      - { series: 'lowtide_jobs_total{namespace="few", outcome="accepted"}', values: 0+20x20 }
      - { series: 'lowtide_jobs_total{namespace="few", outcome="refused"}', values: 0+1x20 }
      - { series: 'lowtide_jobs_total{namespace="once", outcome="accepted"}', values: 0+0x20 }
      - { series: 'lowtide_jobs_total{namespace="once", outcome="refused"}', values: 0 1+0x19 }
    promql_expr_test:
      - expr: count by (namespace) (ALERTS{alertname="LowtideUpdatesRefused", alertstate="firing"})
        eval_time: 15m
        exp_samples: [{ labels: '{namespace="many"}', value: 1 }]
