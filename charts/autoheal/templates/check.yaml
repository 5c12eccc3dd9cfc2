apiVersion: v1
kind: Pod
metadata:
  name: {{ print (include "autoheal.fullname" .) "-check" | quote }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "autoheal.podLabels" (list . "check") | nindent 4 }}
  {{- $hook := dict "helm.sh/hook" "test" "helm.sh/hook-delete-policy" "before-hook-creation" }}
  annotations: {{- include "autoheal.podAnnotations" (list . $hook) | nindent 4 }}
spec:
  restartPolicy: Never
  {{- include "autoheal.podSpec" . | nindent 2 }}
  affinity: {{- toYaml (.Values.affinity | default dict) | nindent 4 }}
  containers:
    - {{ include "autoheal.container" (list . "check" list) | indent 6 | trim }}
