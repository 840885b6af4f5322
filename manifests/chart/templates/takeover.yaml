{{- /*
Helm deletes whatever the last revision had and this one lacks. `helm template` looks nothing up.
*/ -}}
{{- $jobs := lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" "jobs.batch.volcano.sh" }}
{{- if and .Release.IsUpgrade $jobs (not (dig "metadata" "labels" "pyroclast.io/keep" "" $jobs)) }}
  {{- fail (print
    "The release " .Release.Name " is Volcano's. Upgrading it would delete the CRDs and ConfigMaps that "
    "this chart lacks, and replace the scheduler's configuration. Follow \"From Helm to Helm\" in docs/migration.md."
  ) }}
{{- end }}
