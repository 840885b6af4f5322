{{- /*
The chart holds no second copy of the installer. It reads the generated objects in files/, and the
helpers change each as the values ask. A helper drops an object by emptying its kind.
*/ -}}
{{- include "pyroclast.checkTakeover" . }}
{{- $values := .Values }}
{{- $files := list "base" "install" }}
{{- if .Capabilities.APIVersions.Has "admissionregistration.k8s.io/v1/ValidatingAdmissionPolicy" }}
  {{- /* admission-init applies them once a cluster gains the kind, and Helm cannot adopt those. */}}
  {{- $stored := lookup "admissionregistration.k8s.io/v1" "ValidatingAdmissionPolicy" "" "volcano-card-assignments" }}
  {{- if or (not $stored) (dig "metadata" "annotations" "meta.helm.sh/release-name" "" $stored) }}
    {{- $files = append $files "policies" }}
  {{- end }}
{{- end }}
{{- range $file, $wanted := dict
  "agent" $values.custom.colocation_enable
  "agent-policy" (and $values.custom.colocation_enable (semverCompare ">=1.30-0" .Capabilities.KubeVersion.Version))
  "agent-scheduler" $values.custom.agent_scheduler_enable
  "cert-manager" (and $values.certManager.enabled $values.custom.admission_enable)
  "monitoring" $values.custom.metrics_enable
  "prometheus-rule" $values.prometheusRule.enabled
  "service-monitor" $values.serviceMonitor.enabled
  "sharding" (and $values.custom.sharding_configmap_enable $values.custom.sharding_configmap_data)
}}
  {{- if $wanted }}{{ $files = append $files $file }}{{ end }}
{{- end }}
{{- range $hook := list "podgroups/mutate" "pods/mutate" "pods/validate" }}
  {{- if contains $hook (default "" $values.custom.enabled_admissions) }}
    {{- $files = append $files (replace "/" "-" $hook) }}
  {{- end }}
{{- end }}

{{- $rendered := dict }}
{{- range $file := $files }}
  {{- $text := $.Files.Get (printf "files/%s.yaml" $file)
    | replace "volcano-system" $.Release.Namespace
    | replace "volcano-admission-secret" $values.basic.admission_secret_name
  }}
  {{- range $document := splitList "\n---\n" $text | compact }}
    {{- $object := fromYaml (print $document "\n") }}
    {{- $_ := include "pyroclast.shape" (dict "object" $object "file" $file "root" $) }}
    {{- if $object.kind }}
      {{- $_ := set $rendered (printf "%s/%s" $object.kind $object.metadata.name) true }}
---
{{ toYaml $object }}
    {{- end }}
  {{- end }}
{{- end }}
{{- if .Release.IsUpgrade }}
  {{- include "pyroclast.inherited" (dict "root" . "rendered" $rendered) }}
{{- end }}
