{{- if and .Values.startRun (not .Values.run) }}
{{- fail "startRun needs a run file. Add --set-file run=RUN.toml" }}
{{- end }}
{{- if or .Values.run .Values.files }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "lowtide.metadata" (list . "task") | nindent 2 }}
data: {{ merge (.Values.run | empty | ternary dict (dict "run.toml" .Values.run)) .Values.files | toJson }}
{{- end }}
