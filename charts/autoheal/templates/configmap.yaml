{{- with include "autoheal.largeConfigName" . }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ quote . }}
  namespace: {{ quote $.Release.Namespace }}
  labels: {{- include "autoheal.labels" $ | nindent 4 }}
  annotations:
    {{- /* As a hook it outlives the next upgrade, after which the old pods may still need it. */}}
    helm.sh/hook: pre-install,pre-upgrade,pre-rollback
immutable: true
data:
  config.yaml: | {{- include "autoheal.config" $ | nindent 4 }}
{{- end }}
