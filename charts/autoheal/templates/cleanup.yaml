{{- if .Values.cleanup.enabled }}
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "autoheal.metadata" (list . "-cleanup" dict) | nindent 2 }}
  annotations:
    helm.sh/hook: pre-delete
    {{- /* With apps, its log names those that lose healing, so it stays until its time to live is over. */}}
    helm.sh/hook-delete-policy: before-hook-creation{{ if not (.Values.config.apps).enabled }},hook-succeeded{{ end }}
spec:
  backoffLimit: 2
  # Within Helm's own five minutes, so that it cannot start long after the uninstall has failed.
  activeDeadlineSeconds: 240
  ttlSecondsAfterFinished: 3600
  template:
    metadata:
      labels: {{- include "autoheal.podLabels" (list . "cleanup") | nindent 8 }}
      annotations: {{- include "autoheal.podAnnotations" (list . dict) | nindent 8 }}
    spec:
      restartPolicy: Never
      {{- include "autoheal.podSpec" . | nindent 6 }}
      affinity: {{- toYaml (.Values.affinity | default dict) | nindent 8 }}
      containers:
        - {{ include "autoheal.container" (list . "cleanup" list) | indent 10 | trim }}
{{- end }}
