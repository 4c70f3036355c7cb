{{/* Short enough to leave room for a pool's name and a StatefulSet's own suffixes. */}}
{{- define "lowtide.name" -}}
{{- $name := ternary .Release.Name (printf "%s-lowtide" .Release.Name) (hasPrefix "lowtide" .Release.Name) -}}
{{- ternary $name (printf "%s-%s" (trunc 22 $name | trimSuffix "-") (sha256sum $name | trunc 6)) (le (len $name) 29) -}}
{{- end }}

{{- define "lowtide.secret" -}}
{{ .Values.existingSecret | default (include "lowtide.name" .) }}
{{- end }}

{{- define "lowtide.image" -}}
{{- $ := first . }}{{ $images := $.Values.images -}}
{{ list ($images.repository | trimSuffix "/") (print "lowtide-" (last .)) | compact | join "/" }}:{{ $images.tag | default $.Chart.AppVersion }}
{{- end }}

{{/* These take (list $ COMPONENT). */}}
{{- define "lowtide.selector" -}}
app.kubernetes.io/name: lowtide
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "lowtide.labels" -}}
{{ include "lowtide.selector" . }}
app.kubernetes.io/version: {{ (first .).Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
{{- end }}

{{- define "lowtide.metadata" -}}
name: {{ include "lowtide.name" (first .) }}-{{ last . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels: {{- include "lowtide.labels" . | nindent 2 }}
{{- end }}

{{/* Where the coordinator and the feed find Redis. */}}
{{- define "lowtide.redis" -}}
name: LOWTIDE_REDIS
valueFrom:
  secretKeyRef:
    name: {{ .Values.redis.external | default (include "lowtide.secret" .) | quote }}
    key: {{ .Values.redis.external | empty | ternary "redis.url" "url" }}
{{- end }}

{{- define "lowtide.probes" -}}
startupProbe: { {{ . }}, periodSeconds: 2, timeoutSeconds: 5, failureThreshold: 90 }
livenessProbe: { {{ . }}, periodSeconds: 20, timeoutSeconds: 10, failureThreshold: 6 }
{{- end }}

{{/*
A pod of one confined container. It takes a dict: root, component, own (its values), container (YAML),
secrets (the keys that it sees, and as which files) and, optionally, task, claim and pool.
*/}}
{{- define "lowtide.pod" -}}
{{- $ := .root }}{{ $own := .own }}{{ $container := fromYaml .container }}
{{- $task := and .task (or $.Values.run $.Values.files) }}
{{- $mounts := list (dict "name" "tmp" "mountPath" "/tmp") (dict "name" "secrets" "mountPath" "/secrets" "readOnly" true) }}
{{- if $task }}{{ $mounts = append $mounts (dict "name" "task" "mountPath" "/task" "readOnly" true) }}{{ end }}
{{- $_ := set $container "volumeMounts" (concat $mounts ($container.volumeMounts | default list) ($own.volumeMounts | default list)) }}
{{- $_ := set $container "env" (concat ($container.env | default list) ($own.env | default list)) -}}
metadata:
  labels:
    {{- include "lowtide.labels" (list $ .component) | nindent 4 }}
    {{- with .pool }}
    lowtide/pool: {{ quote . }}
    {{- end }}
  {{- if $task }}
  annotations:
    lowtide/task: {{ list $.Values.run $.Values.files | toJson | sha256sum | quote }}
  {{- end }}
spec:
  automountServiceAccountToken: false
  enableServiceLinks: false
  securityContext:
    runAsNonRoot: true
    runAsUser: 65534
    runAsGroup: 65534
    fsGroup: 65534
    fsGroupChangePolicy: OnRootMismatch
    seccompProfile: { type: RuntimeDefault }
  {{- with $.Values.images.pullSecrets }}
  imagePullSecrets:
    {{- range . }}
    - name: {{ quote . }}
    {{- end }}
  {{- end }}
  {{- range $key := list "nodeSelector" "tolerations" "runtimeClassName" }}
  {{- with get $own $key }}
  {{ $key }}: {{ toJson . }}
  {{- end }}
  {{- end }}
  containers:
    - name: {{ .component }}
      imagePullPolicy: {{ $.Values.images.pullPolicy }}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: { drop: [ALL] }
      resources: {{ toJson $own.resources }}
      {{- toYaml $container | nindent 6 }}
  volumes:
    - { name: tmp, emptyDir: {} }
    - name: secrets
      secret:
        secretName: {{ include "lowtide.secret" $ | quote }}
        defaultMode: 288 # 0440
        items:
          {{- range $key, $path := .secrets }}
          - { key: {{ $key }}, path: {{ $path | default $key }} }
          {{- end }}
    {{- if $task }}
    - { name: task, configMap: { name: {{ include "lowtide.name" $ }}-task } }
    {{- end }}
    {{- with .claim }}
    - { name: state, persistentVolumeClaim: { claimName: {{ quote . }} } }
    {{- end }}
    {{- with $own.volumes }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end }}

{{/* One at a time, since it holds a lock or a lease. It takes the same dict. */}}
{{- define "lowtide.deployment" -}}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "lowtide.metadata" (list .root .component) | nindent 2 }}
spec:
  replicas: 1
  strategy: { type: Recreate }
  selector:
    matchLabels: {{- include "lowtide.selector" (list .root .component) | nindent 6 }}
  template: {{- include "lowtide.pod" . | nindent 4 }}
---
apiVersion: v1
kind: Service
metadata: {{- include "lowtide.metadata" (list .root .component) | nindent 2 }}
    lowtide/job: lowtide-{{ .component }}
spec:
  selector: {{- include "lowtide.selector" (list .root .component) | nindent 4 }}
  ports:
    {{- range (fromYaml .container).ports }}
    - { name: {{ .name }}, port: {{ .containerPort }} }
    {{- end }}
{{- end }}

{{- define "lowtide.claim" -}}
accessModes: [ReadWriteOnce]
resources: { requests: { storage: {{ .size }} } }
{{- with .class }}
storageClassName: {{ quote . }}
{{- end }}
{{- end }}
