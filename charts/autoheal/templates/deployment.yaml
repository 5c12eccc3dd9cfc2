{{- $checksums := dict }}
{{- if and .Values.serviceAccount.create .Values.serviceAccount.annotations }}
{{- /* A cloud's webhook reads the annotations only when it admits a pod. */}}
{{- $_ := set $checksums "checksum/service-account" (toJson .Values.serviceAccount.annotations | sha256sum) }}
{{- end }}
{{- $annotations := include "autoheal.podAnnotations" (list . $checksums) }}
{{- $labels := include "autoheal.podLabels" (list . "controller") | fromYaml }}
{{- $spec := include "autoheal.podSpec" . }}
{{- $container := include "autoheal.container" (list . "run" (prepend .Values.extraArgs "--listen=:8080")) }}
{{- $affinity := deepCopy (.Values.affinity | default dict) }}
{{- $hasStandby := gt (int .Values.replicaCount) 1 }}

{{- if $hasStandby }}
{{- /*
Only pods of one revision repel each other, so that a new config can start while just one node is usable.
Kubernetes' own way to say this, matchLabelKeys, is off in an affinity before 1.31.
*/}}
{{- $revision := list $annotations $labels $spec $container $affinity | toJson | sha256sum | trunc 16 }}
{{- $_ := set $labels "autoheal.dev/revision" $revision }}
{{- $peers := set (include "autoheal.selectorLabels" . | fromYaml) "autoheal.dev/revision" $revision }}
{{- $apart := dict "topologyKey" "kubernetes.io/hostname" "labelSelector" (dict "matchLabels" $peers) }}
{{- $anti := $affinity.podAntiAffinity | default dict }}
{{- $required := "requiredDuringSchedulingIgnoredDuringExecution" }}
{{- $_ = set $affinity "podAntiAffinity" (set $anti $required (append (get $anti $required | default list) $apart)) }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "autoheal.metadata" (list . "" dict) | nindent 2 }}
spec:
  replicas: {{ .Values.replicaCount }}
  revisionHistoryLimit: 3
  strategy:
    # One old pod may leave first, because there may be no spare node. The last one stays until a new pod
    # is ready, and a pod with a bad config never turns ready.
    rollingUpdate: {maxSurge: 1, maxUnavailable: {{ ternary 1 0 $hasStandby }}}
  selector:
    matchLabels: {{- include "autoheal.selectorLabels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- toYaml $labels | nindent 8 }}
      annotations: {{- $annotations | nindent 8 }}
    spec:
      {{- $spec | nindent 6 }}
      affinity: {{- toYaml $affinity | nindent 8 }}
      topologySpreadConstraints:
        {{- with .Values.topologySpreadConstraints }}
        {{- toYaml . | nindent 8 }}
        {{- else }}
        - topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: ScheduleAnyway
          maxSkew: 1
          # A dead node is no place to spread to, and the pods being rolled out do not count.
          nodeTaintsPolicy: Honor
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels: {{- include "autoheal.selectorLabels" . | nindent 14 }}
        {{- end }}
      containers:
        - {{ $container | indent 10 | trim }}
          ports:
            - name: metrics
              containerPort: 8080
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 90
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 20
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 5
