{{- $monitoring := .Values.monitoring }}
{{- $secret := include "lowtide.secret" . }}

{{- if $monitoring.serviceMonitor }}
{{- range $component := list "coordinator" "feed" }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{- include "lowtide.metadata" (list $ $component) | nindent 2 }}
  {{- with $monitoring.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  jobLabel: lowtide/job
  selector:
    matchLabels: {{- include "lowtide.selector" (list $ $component) | nindent 6 }}
  endpoints:
    - port: https
      scheme: https
      interval: 15s
      authorization:
        credentials: { name: {{ quote $secret }}, key: metrics.token }
      tlsConfig:
        serverName: {{ include "lowtide.name" $ }}-{{ $component }}
        ca:
          secret: { name: {{ quote $secret }}, key: ca.crt }
{{- end }}
{{- end }}

{{- if $monitoring.rules }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- include "lowtide.metadata" (list . "alerts") | nindent 2 }}
  {{- with $monitoring.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec: {{- .Files.Get "monitoring/alerts.yml" | nindent 2 }}
{{- end }}

{{- if $monitoring.dashboards }}
{{- range $path, $_ := .Files.Glob "monitoring/dashboards/*.json" }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "lowtide.metadata" (list $ (print "dashboard-" (base $path | trimSuffix ".json"))) | nindent 2 }}
    grafana_dashboard: "1"
data:
  lowtide-{{ base $path }}: {{ $.Files.Get $path | toJson }}
{{- end }}
{{- end }}
