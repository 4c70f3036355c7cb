{{- define "lowtide.feed" -}}
{{- $feed := .Values.feed -}}
image: {{ include "lowtide.image" (list . "feed") | quote }}
args:
  - feed
  - {{ quote $feed.source }}
  - --http=0.0.0.0:7302
  - --secrets=/secrets
  {{- range $feed.regions }}
  - {{ print "--region=" . | quote }}
  {{- end }}
  {{- if not (has ($feed.source | lower | replace "-" "") (list "electricitymaps" "watttime")) }}
  - --speed={{ $feed.speed }}
  {{- with $feed.start }}
  - {{ print "--start=" . | quote }}
  {{- end }}
  {{- else if not (and $feed.regions (or $feed.credentials $feed.env)) }}
  {{- fail "A live feed.source needs feed.regions and feed.credentials. See values.yaml." }}
  {{- end }}
env:
  - {{- include "lowtide.redis" . | nindent 4 }}
{{- with $feed.credentials }}
envFrom:
  - secretRef: { name: {{ quote . }} }
{{- end }}
ports:
  - { name: https, containerPort: 7302 }
{{ include "lowtide.probes" "httpGet: { scheme: HTTPS, port: https, path: /healthz }" }}
readinessProbe: { exec: { command: [test, -e, /tmp/ready] }, timeoutSeconds: 5 }
{{- end }}

{{- if .Values.feed.source }}
{{- $secrets := dict "feed.crt" "tls.crt" "feed.key" "tls.key" "metrics.token" "" }}
{{ include "lowtide.deployment" (dict "root" . "component" "feed" "own" .Values.feed "container" (include "lowtide.feed" .) "secrets" $secrets) }}
{{- end }}
