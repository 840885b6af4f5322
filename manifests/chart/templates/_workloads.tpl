{{/* A Deployment. .prefix names its values. */}}
{{- define "pyroclast.workload" -}}
  {{- $custom := .root.Values.custom }}
  {{- $object := .object }}
  {{- $template := $object.spec.template }}
  {{- /* As in Volcano's chart, the two schedulers share their labels, resources and log level. */}}
  {{- $shared := trimPrefix "agent_" .prefix }}
  {{- $context := dict "pod" $template.spec "root" .root "prefix" .prefix "shared" $shared }}
  {{- include "pyroclast.pod" $context }}
  {{- $_ := merge $template.metadata.labels (default dict $custom.common_labels) }}

  {{- if ne $object.metadata.name "volcano-admission-init" }}
    {{- include "pyroclast.process" $context }}
    {{- $_ := set $object.spec "replicas" (get $custom (printf "%s_replicas" .prefix) | int) }}
    {{- $_ := merge $object.metadata.labels (get $custom (printf "%s_labels" $shared) | default dict) }}
    {{- $_ := merge $template.metadata.labels (get $custom (printf "%s_podLabels" $shared) | default dict) }}
  {{- else if .root.Values.certManager.enabled }}
    {{- $container := first $template.spec.containers }}
    {{- $_ := set $container "args" (append $container.args "--no-certificate") }}
  {{- end }}
{{- end }}

{{/* The agent's DaemonSet. Whatever the values say, it runs as root and tolerates its own taint. */}}
{{- define "pyroclast.agent" -}}
  {{- $custom := .root.Values.custom }}
  {{- $template := .object.spec.template }}
  {{- $pod := $template.spec }}
  {{- $container := first $pod.containers }}
  {{- $tolerations := $pod.tolerations }}
  {{- include "pyroclast.pod" (dict "pod" $pod "root" .root "prefix" "agent") }}
  {{- $_ := merge $template.metadata.labels (default dict $custom.common_labels) }}
  {{- $_ := set $pod "tolerations" (concat $tolerations $pod.tolerations | uniq) }}
  {{- $_ := set $container.securityContext "runAsUser" 0 }}
  {{- $_ := set $container.securityContext "runAsNonRoot" false }}
  {{- $added := append (dig "capabilities" "add" list $container.securityContext) "NET_ADMIN" }}
  {{- $_ := set $container.securityContext.capabilities "add" (uniq $added) }}
  {{- with $custom.agent_resources }}{{ $_ := set $container "resources" . }}{{ end }}
  {{- range $key := list "supported_features" "kube_cgroup_root" "extend_resource_cpu_name" "extend_resource_memory_name" }}
    {{- with get $custom (printf "agent_%s" $key) }}
      {{- $value := ternary (join "," .) (toString .) (kindIs "slice" .) }}
      {{- $flag := printf "--%s=%s" (replace "_" "-" $key) $value }}
      {{- $_ := set $container "args" (append $container.args $flag) }}
    {{- end }}
  {{- end }}
{{- end }}

{{/* What every pod takes: its image, its place and its security contexts. */}}
{{- define "pyroclast.pod" -}}
  {{- $basic := .root.Values.basic }}
  {{- $custom := .root.Values.custom }}
  {{- $pod := .pod }}
  {{- $prefix := .prefix }}
  {{- $container := first $pod.containers }}
  {{- $repository := list $basic.image_registry $basic.image_name | compact | join "/" }}
  {{- $tag := default .root.Chart.AppVersion $basic.image_tag_version | toString }}
  {{- $_ := set $container "image" (printf "%s:%s" $repository $tag) }}
  {{- $_ := set $container "imagePullPolicy" $basic.image_pull_policy }}
  {{- with $basic.image_pull_secret }}
    {{- $_ := set $pod "imagePullSecrets" (list (dict "name" .)) }}
  {{- end }}
  {{- range $key, $field := dict
    "affinity" "affinity" "tolerations" "tolerations" "ns" "nodeSelector" "sc" "securityContext"
  }}
    {{- with get $custom (printf "%s_%s" $prefix $key) | default (get $custom (printf "default_%s" $key)) }}
      {{- $_ := mergeOverwrite $pod (dict $field (deepCopy .)) }}
    {{- end }}
  {{- end }}
  {{- with get $custom (printf "%s_main_csc" $prefix) | default $custom.default_csc }}
    {{- $_ := mergeOverwrite $container.securityContext (deepCopy .) }}
  {{- end }}
{{- end }}

{{/* The resources and flags of one of the processes. */}}
{{- define "pyroclast.process" -}}
  {{- $custom := .root.Values.custom }}
  {{- $container := first .pod.containers }}
  {{- $args := $container.args }}
  {{- with get $custom (printf "%s_resources" .shared) }}
    {{- $_ := set $container "resources" . }}
  {{- end }}
  {{- with get $custom (printf "%s_log_level" .shared) }}
    {{- $args = append $args (printf "--v=%d" (int .)) }}
  {{- end }}
  {{- $isAgent := eq .prefix "agent_scheduler" }}
  {{- $flags := dict "scheduler-name" (ternary $custom.agent_scheduler_name $custom.scheduler_name $isAgent) }}
  {{- if has .prefix (list "admission" "scheduler") }}
    {{- $_ := set $flags "feature-gates" (get $custom (printf "%s_feature_gates" .prefix)) }}
  {{- else if eq .prefix "controller" }}
    {{- $_ := set $flags "controllers" $custom.controller_enabled_controllers }}
  {{- end }}
  {{- with get $custom (printf "%s_sharding_mode" .prefix) }}
    {{- $name := get $custom (printf "%s_sharding_name" $.prefix) }}
    {{- $_ := set $flags "scheduler-sharding-mode" . }}
    {{- $_ := set $flags "scheduler-sharding-name" (default (ternary "agent-scheduler" "volcano" $isAgent) $name) }}
  {{- end }}
  {{- range $flag, $value := $flags }}
    {{- with $value }}
      {{- $text := ternary (join "," .) (toString .) (kindIs "slice" .) }}
      {{- $args = append $args (printf "--%s=%s" $flag $text) }}
    {{- end }}
  {{- end }}
  {{- if eq .prefix "admission" }}
    {{- $port := int .root.Values.basic.admission_port }}
    {{- $args = append (without $args "--port=8443") (printf "--port=%d" $port) }}
    {{- $_ := set (first $container.ports) "containerPort" $port }}
    {{- range $probe := list "startupProbe" "livenessProbe" "readinessProbe" }}
      {{- $_ := set (get $container $probe).httpGet "port" $port }}
    {{- end }}
    {{- if contains "/pods/mutate" (default "" $custom.enabled_admissions) }}
      {{- $folder := "/admission.local.config/configmap" }}
      {{- $args = append $args (printf "--admission-conf=%s/volcano-admission.conf" $folder) }}
      {{- $mount := dict "name" "admission-config" "mountPath" $folder "readOnly" true }}
      {{- $volume := dict "name" $mount.name "configMap" (dict "name" "volcano-admission-configmap") }}
      {{- $_ := set $container "volumeMounts" (append $container.volumeMounts $mount) }}
      {{- $_ := set .pod "volumes" (append .pod.volumes $volume) }}
    {{- end }}
  {{- end }}
  {{- $_ := set $container "args" $args }}
{{- end }}
