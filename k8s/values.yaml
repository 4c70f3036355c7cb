# docs/kubernetes.md is the manual, and demo.yaml is a whole example.

images:
  # Where you pushed the three images, such as registry.example.com/team. Empty if the nodes already hold them.
  repository: ""
  # The chart's appVersion, if empty.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# The text of a run file, which the coordinator and the pools see as /task/run.toml: --set-file run=run.toml
run: ""
# Small files to lie beside it, such as task.py, each by name with its text.
files: {}
# Whether a coordinator that has never had a run starts this one.
startRun: false

coordinator:
  # On all runs, such as 50 kg/month.
  cap: none
  storage:
    size: 10Gi
    class: ""
    existingClaim: ""
  resources:
    requests: { cpu: 250m, memory: 256Mi }
    # It holds about five copies of the model.
    limits: { memory: 2Gi }
  # The feed, Redis and each pool take these keys too.
  nodeSelector: {}
  tolerations: []
  env: []
  volumes: []
  volumeMounts: []

# A way in for agents that are not in the cluster. It opens gRPC alone, which is TLS and needs a credential.
outside:
  enabled: false
  type: LoadBalancer
  # The name or address that they dial, once you know it.
  host: ""
  port: 7300
  # For type NodePort. They then dial this port.
  nodePort: 30730
  annotations: {}
  # CIDRs that a load balancer lets in. Empty lets in all.
  sourceRanges: []

feed:
  # electricity-maps, watttime, a trace file on one of its volumes, or bundled to try things out.
  # If empty, there is no feed and no Redis, and each run names a trace file or fixed intensities.
  source: ""
  regions: []
  # Grid seconds for each real second of a replay, and the grid time at which it begins.
  speed: 3600
  start: ""
  # A Secret with ELECTRICITY_MAPS_TOKEN, or WATTTIME_USER and WATTTIME_PASSWORD.
  credentials: ""
  resources:
    requests: { cpu: 50m, memory: 128Mi }
    limits: { memory: 512Mi }

redis:
  image: redis:8.2-alpine
  # A Secret whose key `url` is your own Redis's address. Then none is installed.
  external: ""
  resources:
    requests: { cpu: 25m, memory: 32Mi }
    limits: { memory: 256Mi }

# Agents in the cluster, by name. Each pool has a region, and may replace any key of poolDefaults.
pools: {}

poolDefaults:
  replicas: 1
  # Your own image, with your task in /task. The agent's, if empty.
  image: ""
  gpus: 0
  runtimeClassName: ""
  # More options of `lowtide agent`.
  args: []
  storage: { size: 2Gi, class: "" }
  resources:
    requests: { cpu: 500m, memory: 512Mi }
    limits: { memory: 4Gi }

# A Secret of your own with the keys that the manual lists. If empty, the chart makes one and keeps it.
existingSecret: ""

networkPolicy:
  enabled: true
  # Peers that may reach the REST API and the metrics, which need a token either way.
  operators:
    - namespaceSelector: {}

monitoring:
  # These two need the Prometheus Operator.
  serviceMonitor: false
  rules: false
  # ConfigMaps for Grafana's sidecar.
  dashboards: false
  # By which your Prometheus selects monitors and rules.
  labels: {}
