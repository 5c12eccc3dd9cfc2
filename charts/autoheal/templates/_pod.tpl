{{/* What the controller's pods and the hooks' have in common. */}}

{{/* Takes the root and the component. */}}
{{- define "autoheal.podLabels" -}}
{{- $root := index . 0 }}
{{- $ours := set (include "autoheal.labels" $root | fromYaml) "app.kubernetes.io/component" (index . 1) }}
{{- merge $ours $root.Values.podLabels | toYaml }}
{{- end }}

{{/* Takes the root and the pod's own annotations. */}}
{{- define "autoheal.podAnnotations" -}}
{{- $root := index . 0 }}
{{- $ours := index . 1 }}
{{- if not (include "autoheal.largeConfigName" $root) }}
{{- $_ := set $ours "autoheal.dev/config" (print (include "autoheal.config" $root) "\n") }}
{{- end }}
{{- merge $ours $root.Values.podAnnotations | toYaml }}
{{- end }}

{{/* The affinity is not part of it, because the controller's pods add to the user's. */}}
{{- define "autoheal.podSpec" -}}
{{- $name := include "autoheal.fullname" . -}}
serviceAccountName: {{ include "autoheal.serviceAccount" . | quote }}
automountServiceAccountToken: true
enableServiceLinks: false
dnsPolicy: {{ .Values.dnsPolicy }}
{{- with .Values.priorityClassName | default (ternary $name "" .Values.priorityClass.create) }}
priorityClassName: {{ quote . }}
{{- end }}
{{- range $key := list "imagePullSecrets" "nodeSelector" }}
{{- with get $.Values $key }}
{{ $key }}: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
securityContext: {{- toYaml .Values.podSecurityContext | nindent 2 }}
tolerations:
  {{- range list "not-ready" "unreachable" }}
  - key: node.kubernetes.io/{{ . }}
    operator: Exists
    effect: NoExecute
    tolerationSeconds: {{ int64 $.Values.notReadyTolerationSeconds }}
  {{- end }}
  {{- with .Values.tolerations }}{{ toYaml . | nindent 2 }}{{ end }}
volumes:
  - name: config
    {{- with include "autoheal.largeConfigName" . }}
    configMap:
      name: {{ quote . }}
    {{- else }}
    downwardAPI:
      items:
        - path: config.yaml
          fieldRef: {apiVersion: v1, fieldPath: "metadata.annotations['autoheal.dev/config']"}
    {{- end }}
  - name: tmp
    emptyDir:
      {{- /* cluster-autoscaler never removes the node of a pod whose emptyDir is on disk. */}}
      medium: Memory
      sizeLimit: 64Mi
  {{- range $index, $mount := .Values.secretMounts }}
  - name: secret-{{ $index }}
    secret:
      secretName: {{ quote $mount.secretName }}
  {{- end }}
  {{- with .Values.extraVolumes }}{{ toYaml . | nindent 2 }}{{ end }}
{{- end }}

{{/* Takes the root, the command's name, and more arguments. */}}
{{- define "autoheal.container" -}}
{{- $root := first . }}
{{- $values := $root.Values }}
{{- $image := $values.image }}
{{- $version := empty $image.digest | ternary (print ":" ($image.tag | default $root.Chart.AppVersion)) (print "@" $image.digest) }}
{{- $common := list (index . 1) "--config=/etc/autoheal/config.yaml" (print "--namespace=" $root.Release.Namespace) -}}
name: autoheal
image: {{ print $image.repository $version | quote }}
imagePullPolicy: {{ $image.pullPolicy }}
command: [autoheal]
args: {{- concat $common (index . 2) | toYaml | nindent 2 }}
env:
  - name: AUTOHEAL_POD_NAME
    valueFrom:
      fieldRef: {fieldPath: metadata.name}
  {{- with $values.extraEnv }}{{ toYaml . | nindent 2 }}{{ end }}
{{- with $values.extraEnvFrom }}
envFrom: {{- toYaml . | nindent 2 }}
{{- end }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext: {{- toYaml $values.securityContext | nindent 2 }}
resources: {{- toYaml $values.resources | nindent 2 }}
volumeMounts:
  - name: config
    mountPath: /etc/autoheal
    readOnly: true
  - name: tmp
    mountPath: /tmp
  {{- range $index, $mount := $values.secretMounts }}
  - name: secret-{{ $index }}
    mountPath: {{ quote $mount.mountPath }}
    readOnly: true
  {{- end }}
  {{- with $values.extraVolumeMounts }}{{ toYaml . | nindent 2 }}{{ end }}
{{- end }}
