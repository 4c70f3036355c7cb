{{- define "lowtide.policy" -}}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "lowtide.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "lowtide.selector" . | nindent 6 }}
  policyTypes: [Ingress{{ if eq (last .) "redis" }}, Egress{{ end }}]
{{- end }}

{{- define "lowtide.peer" -}}
{ podSelector: { matchLabels: {{ include "lowtide.selector" . | fromYaml | toJson }} } }
{{- end }}

{{- if .Values.networkPolicy.enabled }}
{{ include "lowtide.policy" (list . "agent") }}

{{ include "lowtide.policy" (list . "coordinator") }}
  ingress:
    - ports: [{ port: agents }]
      {{- if not .Values.outside.enabled }}
      from: [{{ include "lowtide.peer" (list . "agent") }}]
      {{- end }}
    {{- with .Values.networkPolicy.operators }}
    - { ports: [{ port: https }], from: {{ toJson . }} }
    {{- end }}

{{ include "lowtide.policy" (list . "feed") }}
  {{- with .Values.networkPolicy.operators }}
  ingress:
    - { ports: [{ port: https }], from: {{ toJson . }} }
  {{- end }}

{{ include "lowtide.policy" (list . "redis") }}
  ingress:
    - ports: [{ port: redis }]
      from:
        - {{ include "lowtide.peer" (list . "feed") }}
        - {{ include "lowtide.peer" (list . "coordinator") }}
{{- end }}
