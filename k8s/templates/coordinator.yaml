{{- define "lowtide.coordinator" -}}
image: {{ include "lowtide.image" (list . "coordinator") | quote }}
args:
  - coordinator
  - --http=0.0.0.0:7443
  - --forwarded=127.0.0.1:7301
  - --secrets=/secrets
  - {{ print "--advertise=" (.Values.outside.host | default (printf "%s-coordinator.%s.svc" (include "lowtide.name" .) .Release.Namespace)) | quote }}
  - {{ print "--cap=" .Values.coordinator.cap | quote }}
  {{- if .Values.startRun }}
  - --first-run=/task/run.toml
  {{- end }}
env:
  - { name: LOWTIDE_PAGE_URL, value: "http://localhost:7301" }
  {{- if or .Values.feed.source .Values.redis.external }}
  - {{- include "lowtide.redis" . | nindent 4 }}
  {{- end }}
ports:
  - { name: agents, containerPort: 7300 }
  - { name: https, containerPort: 7443 }
volumeMounts:
  - { name: state, mountPath: /var/lib/lowtide }
{{- $health := "httpGet: { scheme: HTTPS, port: https, path: /healthz }" }}
{{ include "lowtide.probes" $health }}
readinessProbe: { {{ $health }}, timeoutSeconds: 10 }
{{- end }}

{{- $own := .Values.coordinator }}
{{- $claim := $own.storage.existingClaim | default (print (include "lowtide.name" .) "-coordinator") }}
{{- $secrets := dict "ca.crt" "" "tls.crt" "" "tls.key" "" "admin.token" "" "metrics.token" "" "join.token" "" }}
{{ include "lowtide.deployment" (dict "root" . "component" "coordinator" "own" $own "container" (include "lowtide.coordinator" .) "secrets" $secrets "task" true "claim" $claim) }}

{{- if not $own.storage.existingClaim }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {{- include "lowtide.metadata" (list . "coordinator") | nindent 2 }}
  annotations:
    helm.sh/resource-policy: keep
spec: {{- include "lowtide.claim" $own.storage | nindent 2 }}
{{- end }}

{{- with .Values.outside }}
{{- if .enabled }}
---
apiVersion: v1
kind: Service
metadata: {{- include "lowtide.metadata" (list $ "outside") | nindent 2 }}
  annotations: {{ toJson .annotations }}
spec:
  type: {{ .type }}
  selector: {{- include "lowtide.selector" (list $ "coordinator") | nindent 4 }}
  ports:
    - name: agents
      port: {{ .port }}
      targetPort: agents
      {{- if eq .type "NodePort" }}
      nodePort: {{ .nodePort }}
      {{- end }}
  {{- if and .sourceRanges (eq .type "NodePort") }}
  {{- fail "outside.sourceRanges works only with outside.type=LoadBalancer" }}
  {{- else if .sourceRanges }}
  loadBalancerSourceRanges: {{ toJson .sourceRanges }}
  {{- end }}
{{- end }}
{{- end }}
