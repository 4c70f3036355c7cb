{{- define "lowtide.agent" -}}
{{- $ := first . }}{{ $pool := last . -}}
image: {{ $pool.image | default (include "lowtide.image" (list $ "agent")) | quote }}
args:
  - agent
  - /task/run.toml
  - --name=$(POD_NAME)
  - {{ print "--region=" $pool.region | quote }}
  - --coordinator={{ include "lowtide.name" $ }}-coordinator:7300
  - --secrets=/secrets
  {{- if hasKey $pool "firstIndex" }}
  - --index=$(POD_INDEX)
  {{- end }}
  {{- if $pool.gpus }}
  - --device=cuda
  {{- end }}
  {{- range $pool.args }}
  - {{ quote . }}
  {{- end }}
env:
  - { name: POD_NAME, valueFrom: { fieldRef: { fieldPath: metadata.name } } }
  - { name: POD_INDEX, valueFrom: { fieldRef: { fieldPath: "metadata.labels['apps.kubernetes.io/pod-index']" } } }
volumeMounts:
  - { name: state, mountPath: /var/lib/lowtide }
# No liveness probe, since a job may take hours.
readinessProbe: { exec: { command: [test, -e, /tmp/ready] }, timeoutSeconds: 5 }
{{- end }}

{{- range $name, $given := .Values.pools }}
{{- $pool := mergeOverwrite (deepCopy $.Values.poolDefaults) $given }}
{{- if not (or $pool.image $.Values.run) }}
{{- fail (printf "The pool %s has no task. Add --set-file run=RUN.toml, or give it an image with /task/run.toml." $name) }}
{{- end }}
{{- with $pool.gpus }}
{{- $_ := mergeOverwrite $pool (dict "resources" (dict "limits" (dict "nvidia.com/gpu" .))) }}
{{- end }}
---
# Each agent keeps its name, and its credential on a volume of its own.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ include "lowtide.name" $ }}-pool-{{ $name }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "lowtide.labels" (list $ "agent") | nindent 4 }}
spec:
  replicas: {{ $pool.replicas }}
  serviceName: {{ include "lowtide.name" $ }}-pool-{{ $name }}
  podManagementPolicy: Parallel
  ordinals: { start: {{ $pool.firstIndex | default 0 }} }
  selector:
    matchLabels:
      {{- include "lowtide.selector" (list $ "agent") | nindent 6 }}
      lowtide/pool: {{ quote $name }}
  template: {{- include "lowtide.pod" (dict "root" $ "component" "agent" "own" $pool "container" (include "lowtide.agent" (list $ $pool)) "secrets" (dict "ca.crt" "" "join.token" "") "task" (not $pool.image) "pool" $name) | nindent 4 }}
  volumeClaimTemplates:
    - metadata:
        name: state
      spec: {{- include "lowtide.claim" $pool.storage | nindent 8 }}
{{- end }}
