{{- define "autoheal.config" -}}
{{- include "autoheal.checkConfig" . }}
{{- set (deepCopy .Values.config) "enabled" .Values.enabled | toYaml }}
{{- end }}

{{/*
Each pod carries its config in an annotation. So an upgrade to a config that the controller refuses leaves the
old pods able to restart, whatever is updated or pruned. All annotations of a pod may have 256 KiB, so a larger
config goes into a ConfigMap that is named after its content. This is that name, or empty.
*/}}
{{- define "autoheal.largeConfigName" -}}
{{- $config := include "autoheal.config" . }}
{{- if gt (len $config) 200000 }}{{ include "autoheal.fullname" . }}-{{ sha256sum $config | trunc 12 }}{{ end }}
{{- end }}

{{/* The likely mistakes that a schema cannot see. The controller finds the rest, and does not start. */}}
{{- define "autoheal.checkConfig" -}}
{{- $config := .Values.config }}
{{- if hasKey $config "enabled" }}
{{- fail "config.enabled: set the top-level value `enabled` instead" }}
{{- end }}
{{- $defaults := dict "cordonAfter" "never" "fenceAfter" "never" "rebootAfter" "15m" "replaceAfter" "30m" }}
{{- $nodes := merge (deepCopy ($config.nodes | default dict)) $defaults }}
{{- include "autoheal.checkPolicy" (list "config.nodes" $nodes dict) }}
{{- range $index, $override := $nodes.overrides }}
{{- include "autoheal.checkPolicy" (list (printf "config.nodes.overrides[%d]" $index) $override $nodes) }}
{{- end }}
{{- /* A missing file must never stop someone from switching autoheal off. */}}
{{- if .Values.enabled }}{{ include "autoheal.checkFiles" . }}{{ end }}
{{- end }}

{{/* Takes a policy's path, the keys that it sets, and the policy from which it takes the others. */}}
{{- define "autoheal.checkPolicy" -}}
{{- $path := index . 0 }}
{{- $own := index . 1 }}
{{- $policy := deepCopy (index . 2) }}
{{- range $key, $value := $own }}{{ if not (kindIs "invalid" $value) }}{{ $_ := set $policy $key $value }}{{ end }}{{ end }}
{{- include "autoheal.checkOrder" (list $path $policy "") }}
{{- $never := dict }}
{{- range $key, $value := pick $own "cordonAfter" "fenceAfter" "rebootAfter" "replaceAfter" }}
{{- if eq (lower $value) "never" }}{{ $_ := set $never $key $value }}{{ end }}
{{- end }}
{{- range $key := list "conditions" "taints" }}
{{- $isOwn := kindIs "slice" (get $own $key) }}
{{- range $index, $entry := get $policy $key | default list }}
{{- $entryPath := printf "%s.%s[%d]" (ternary $path "config.nodes" $isOwn) $key $index }}
{{- $note := ternary "" (print " with the waits of " $path) $isOwn }}
{{- /* An override's never wins over the entries that it inherits. */}}
{{- $waits := merge dict (ternary dict $never $isOwn) $entry $policy }}
{{- include "autoheal.checkOrder" (list $entryPath $waits $note) }}
{{- end }}
{{- end }}
{{- end }}

{{/* Takes a path, the waits that it has, and a note for the message. */}}
{{- define "autoheal.checkOrder" -}}
{{- $path := index . 0 }}
{{- $waits := index . 1 }}
{{- $note := index . 2 }}
{{- $earlierKey := "" }}
{{- $earlier := -1.0 }}
{{- range $key := list "cordonAfter" "fenceAfter" "rebootAfter" "replaceAfter" }}
{{- if ne (get $waits $key | lower) "never" }}
{{- $wait := include "autoheal.seconds" (get $waits $key) | float64 }}
{{- if le $wait $earlier }}
{{- $problem := printf "%s is not above %s (%s)%s" (get $waits $key) $earlierKey (get $waits $earlierKey) $note }}
{{- fail (printf "%s.%s: %s: raise it, or set one of them to never" $path $key $problem) }}
{{- end }}
{{- $earlierKey = $key }}
{{- $earlier = $wait }}
{{- end }}
{{- end }}
{{- end }}
