{{/* Changes .object, which was read from .file, in place. */}}
{{- define "pyroclast.shape" -}}
  {{- $values := .root.Values }}
  {{- $custom := $values.custom }}
  {{- $object := .object }}
  {{- $name := $object.metadata.name }}
  {{- $prefix := "" }}
  {{- range $each := list "admission" "controller" "scheduler" "agent_scheduler" }}
    {{- if hasPrefix (printf "volcano-%s" $each | replace "_" "-") $name }}{{ $prefix = $each }}{{ end }}
  {{- end }}
  {{- $context := dict "object" $object "root" .root "prefix" $prefix }}
  {{- $_ := mergeOverwrite $object.metadata.labels (default dict $custom.common_labels) }}

  {{- if and (has .file (list "install" "agent-scheduler")) (eq $object.kind "Deployment") }}
    {{- include "pyroclast.workload" $context }}
    {{- include "pyroclast.stopVolcano" $context }}
  {{- else if eq $object.kind "DaemonSet" }}
    {{- include "pyroclast.agent" $context }}
  {{- else if $object.webhooks }}
    {{- include "pyroclast.webhook" $context }}
  {{- else if and (eq $object.kind "Service") (eq $prefix "admission") }}
    {{- $_ := set (first $object.spec.ports) "targetPort" (int $values.basic.admission_port) }}
  {{- else if eq .file "sharding" }}
    {{- include "pyroclast.text" (dict "object" $object "value" $custom.sharding_configmap_data) }}
  {{- else if and (eq $object.kind "ConfigMap") $prefix }}
    {{- with get $custom (printf "%s_config_override" $prefix) }}
      {{- include "pyroclast.text" (dict "object" $object "value" .) }}
    {{- else }}
      {{- /* With no value, a scheduler keeps the configuration that it has. */}}
      {{- if hasSuffix "scheduler" $prefix }}
        {{- with (lookup "v1" "ConfigMap" $.root.Release.Namespace $name).data }}
          {{- $_ := set $object "data" . }}
        {{- end }}
      {{- end }}
    {{- end }}
  {{- else if and (eq .file "monitoring") (eq $object.kind "Namespace") }}
    {{- /* Volcano's chart has its users make this namespace, and Helm cannot adopt theirs. */}}
    {{- $stored := lookup "v1" "Namespace" "" $name }}
    {{- if and $stored (not (dig "metadata" "annotations" "meta.helm.sh/release-name" "" $stored)) }}
      {{- $_ := unset $object "kind" }}
    {{- end }}
  {{- else if eq .file "service-monitor" }}
    {{- $_ := mergeOverwrite $object.metadata.labels $values.serviceMonitor.labels }}
  {{- else if eq .file "prometheus-rule" }}
    {{- $_ := mergeOverwrite $object.metadata.labels $values.prometheusRule.labels }}
  {{- else if and (eq .file "cert-manager") $values.certManager.issuerRef }}
    {{- if eq $name "volcano-admission" }}
      {{- $_ := set $object.spec "issuerRef" $values.certManager.issuerRef }}
    {{- else }}
      {{- $_ := unset $object "kind" }}
    {{- end }}
  {{- end }}

  {{- if or
    (and (eq .file "base") (eq (default "" $object.kind) "Namespace"))
    (and $prefix (ne .file "base") (not (get $custom (printf "%s_enable" $prefix))))
  }}
    {{- $_ := unset $object "kind" }}
  {{- end }}
{{- end }}

{{/* Puts .value, which is text or YAML, under the only key of the ConfigMap .object. */}}
{{- define "pyroclast.text" -}}
  {{- $text := ternary .value (toYaml .value) (kindIs "string" .value) }}
  {{- $_ := set .object.data (keys .object.data | first) $text }}
{{- end }}

{{- define "pyroclast.webhook" -}}
  {{- $values := .root.Values }}
  {{- with $more := $values.custom.webhooks_namespace_selector_expressions }}
    {{- range $hook := $.object.webhooks }}
      {{- if not (hasPrefix "keep-" $hook.name) }}
        {{- $own := dig "namespaceSelector" "matchExpressions" list $hook }}
        {{- $_ := set $hook "namespaceSelector" (dict "matchExpressions" (concat $own $more)) }}
      {{- end }}
    {{- end }}
  {{- end }}
  {{- if $values.certManager.enabled }}
    {{- $source := printf "%s/volcano-admission" .root.Release.Namespace }}
    {{- $_ := set .object.metadata "annotations" (dict "cert-manager.io/inject-ca-from" $source) }}
  {{- end }}
{{- end }}
