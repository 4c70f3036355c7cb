# Read by compose's Prometheus, and by the chart's PrometheusRule.
groups:
  - name: lowtide
    rules:
      - alert: LowtideRunStalled
        expr: >-
          (sum without (outcome) (changes(lowtide_jobs_total[5m])) == 0)
          and ignoring (state) (lowtide_run_state{state="running"} == 1)
          unless (lowtide_waiting_by_plan == 1)
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: A run has committed no step for an hour, and is not waiting by plan.
          description: "`lowtide status` says what it waits for."

      - alert: LowtideFeedStale
        expr: >-
          (lowtide_feed_lag_seconds > 120)
          or (min without (region) (lowtide_feed_known) == 0)
          or (max by (namespace, job) (present_over_time(up{job="lowtide-feed"}[1d]))
              unless on (namespace, job) (up == 1))
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The carbon feed is down, cannot write to Redis, or has no value for a region.
          description: Runs wait while there is no feed, and price an unknown intensity high. See the feed's log.

      - alert: LowtideBudgetAheadOfPlan
        expr: >-
          ((lowtide_carbon_grams_total - lowtide_carbon_planned_grams) / lowtide_carbon_budget_grams > 0.2)
          and ignoring (state) (lowtide_run_state{state="running"} == 1)
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: A run has spent over a fifth of its budget more than an even pace would have.
          description: It will train less later, or end early. `lowtide amend --budget` raises the budget.

      - alert: LowtideUpdatesRefused
        expr: >-
          (sum without (outcome) (increase(lowtide_jobs_total{outcome="refused"}[3h])) >= 3)
          > 0.2 * sum without (outcome) (increase(lowtide_jobs_total[3h]))
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Over a fifth of the last three hours' jobs were refused.
          description: The run's ledger.csv names each client, and what was wrong with its update.

      - alert: LowtideCoordinatorDown
        # A pod that cannot start has no `up` at all.
        expr: >-
          max by (namespace, job) (present_over_time(up{job="lowtide-coordinator"}[1d]))
          unless on (namespace, job) (up == 1)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: The coordinator does not answer.
          description: Nothing is lost. Its run goes on when it is back.
