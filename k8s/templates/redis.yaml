{{- /* It keeps nothing on disk, since the feed fills an empty Redis again. */}}
{{- define "lowtide.redisServer" -}}
image: {{ quote .Values.redis.image }}
command: [redis-server, /secrets/redis.conf, --save, "", --dir, /tmp]
ports:
  - { name: redis, containerPort: 6379 }
{{ include "lowtide.probes" "tcpSocket: { port: redis }" }}
readinessProbe: { tcpSocket: { port: redis } }
{{- end }}

{{- if and .Values.feed.source (not .Values.redis.external) }}
{{ include "lowtide.deployment" (dict "root" . "component" "redis" "own" .Values.redis "container" (include "lowtide.redisServer" .) "secrets" (dict "redis.conf" "")) }}
{{- end }}
