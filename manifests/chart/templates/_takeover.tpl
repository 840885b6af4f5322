{{/*
Upgrading Volcano's own release. These read the cluster, so under `helm template` they do nothing.
*/}}

{{/* Refuses, before anything is changed, an upgrade that would stop Volcano and start nothing. */}}
{{- define "pyroclast.checkTakeover" -}}
  {{- $jobs := lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" "jobs.batch.volcano.sh" }}
  {{- if and .Release.IsUpgrade $jobs (not (dig "metadata" "labels" "pyroclast.io/keep" "" $jobs)) }}
    {{- $advice := " See \"From Helm to Helm\" in docs/getting-started/migration.md." }}
    {{- $basic := .Values.basic }}
    {{- if ne .Release.Name "volcano" }}
      {{- fail (print
        "Volcano named its objects after the release " .Release.Name ", so an upgrade would start a "
        "second scheduler with the default configuration." $advice
      ) }}
    {{- else if not (hasKey .Values "certManager") }}
      {{- fail (print
        "--reuse-values puts the defaults of Volcano's chart in place of this chart's. "
        "Use --reset-then-reuse-values." $advice
      ) }}
    {{- end }}
    {{- $scheduler := lookup "apps/v1" "Deployment" .Release.Namespace "volcano-scheduler" }}
    {{- range dig "spec" "template" "spec" "containers" list $scheduler }}
      {{- if and (contains "vc-scheduler" .image) (hasSuffix (print ":" $basic.image_tag_version) .image) }}
        {{- fail (print
          "basic.image_tag_version is still " $basic.image_tag_version ", the tag of Volcano's image. "
          "Set it to the tag of Pyroclast's." $advice
        ) }}
      {{- end }}
    {{- end }}
  {{- end }}
{{- end }}

{{/*
Has Volcano's pods in the Deployment .object stopped at once. By default they would go on working
until Pyroclast's were ready. Server-side apply cannot change a stored strategy to Recreate.
*/}}
{{- define "pyroclast.stopVolcano" -}}
  {{- with lookup "apps/v1" "Deployment" .root.Release.Namespace .object.metadata.name }}
    {{- if ne (first (dig "command" (list "") (first .spec.template.spec.containers))) "pyroclast" }}
      {{- $pace := dict "maxSurge" 0 "maxUnavailable" "100%" }}
      {{- $_ := set $.object.spec "strategy" (dict "type" "RollingUpdate" "rollingUpdate" $pace) }}
    {{- end }}
  {{- end }}
{{- end }}

{{/*
Helm deletes whatever the last revision had and this one lacks. So this renders, as they are stored,
the release's CRDs, ConfigMaps and roles for users that came from Volcano and are not in .rendered.
They stay in every later revision, since Helm cannot roll back to an object that it has let go of.
*/}}
{{- define "pyroclast.inherited" -}}
  {{- $release := .root.Release }}
  {{- $stored := concat
    (lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" "" | dig "items" list)
    (lookup "v1" "ConfigMap" $release.Namespace "" | dig "items" list)
    (lookup "rbac.authorization.k8s.io/v1" "ClusterRole" "" "" | dig "items" list)
  }}
  {{- range $object := $stored }}
    {{- $meta := $object.metadata }}
    {{- if and
      (eq (dig "annotations" "meta.helm.sh/release-name" "" $meta) $release.Name)
      (eq (dig "annotations" "meta.helm.sh/release-namespace" "" $meta) $release.Namespace)
      (ne (dig "labels" "app.kubernetes.io/part-of" "" $meta) "pyroclast")
      (not (hasKey $.rendered (printf "%s/%s" $object.kind $meta.name)))
      (or (ne $object.kind "ClusterRole") (hasPrefix "vcjob-" $meta.name))
    }}
      {{- $_ := set $meta.annotations "helm.sh/resource-policy" "keep" }}
      {{- $_ := set $object "metadata" (pick $meta "name" "namespace" "labels" "annotations") }}
---
{{ omit $object "status" | toYaml }}
    {{- end }}
  {{- end }}
{{- end }}
