{{- if not .Values.existingSecret }}
{{- $name := include "lowtide.name" . }}
{{- /* Whatever the cluster already holds is kept, so only a key that is missing is made. */}}
{{- $data := (lookup "v1" "Secret" .Release.Namespace $name).data | default dict }}
{{- $made := dict }}
{{- if not (hasKey $data "ca.crt") }}
  {{- $days := 36500 }}
  {{- $authority := genCAWithKey "Lowtide CA" $days (genPrivateKey "ecdsa") }}
  {{- $names := list "lowtide" "localhost" (print $name "-coordinator") (printf "%s-coordinator.%s.svc" $name .Release.Namespace) }}
  {{- $own := genSignedCertWithKey "Lowtide coordinator" (list "127.0.0.1") $names $days $authority (genPrivateKey "ecdsa") }}
  {{- $feed := genSignedCertWithKey "Lowtide feed" nil (list (print $name "-feed")) $days $authority (genPrivateKey "ecdsa") }}
  {{- $made = dict "ca.crt" $authority.Cert "tls.crt" $own.Cert "tls.key" $own.Key "feed.crt" $feed.Cert "feed.key" $feed.Key }}
{{- end }}
{{- if not (hasKey $data "redis.url") }}
  {{- $password := randAlphaNum 43 }}
  {{- $_ := set $made "redis.url" (printf "redis://:%s@%s-redis:6379" $password $name) }}
  {{- $_ := set $made "redis.conf" (printf "requirepass %s\n" $password) }}
{{- end }}
{{- range list "admin.token" "metrics.token" "join.token" }}
  {{- if not (hasKey $data .) }}{{ $_ := set $made . (randAlphaNum 43) }}{{ end }}
{{- end }}
{{- range $key, $text := $made }}{{ $_ := set $data $key (b64enc $text) }}{{ end }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "lowtide.labels" (list . "secret") | nindent 4 }}
  annotations:
    # The volumes outlast an uninstall, and enrolled agents trust only this authority.
    helm.sh/resource-policy: keep
data: {{- toYaml $data | nindent 2 }}
{{- end }}
