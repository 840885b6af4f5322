# The names are Volcano's, so that its values files keep working.
# `make docs` copies the comments below into docs/reference/chart-values.md.
basic:
  # The image is `<image_registry>/<image_name>:<image_tag_version>`. The tag defaults to the
  # chart's version.
  image_registry: ""
  image_name: pyroclast
  image_tag_version: ""
  # How the image is pulled.
  image_pull_policy: IfNotPresent
  image_pull_secret: ""
  # The webhook's Secret and port.
  admission_secret_name: volcano-admission-secret
  admission_port: 8443

custom:
  # Whether each process is installed.
  admission_enable: true
  controller_enable: true
  scheduler_enable: true
  # Every webhook replica serves. Extra replicas of the other two stand by.
  admission_replicas: 1
  controller_replicas: 1
  scheduler_replicas: 1
  # These also exist with the prefixes `controller_` and `scheduler_`. Log level 4 and above adds
  # debugging messages.
  admission_resources: ~
  admission_log_level: ~
  admission_labels: ~
  admission_podLabels: ~

  # The affinity, tolerations, node selector and security context of every pod. To set them for
  # one process, replace `default_` with `admission_`, `controller_`, `scheduler_`,
  # `agent_scheduler_` or `agent_`. A security context is merged over the built-in one.
  default_affinity: ~
  default_tolerations: ~
  default_ns: ~
  default_sc: ~
  # The security context of every container. For one process, use `<prefix>_main_csc`.
  default_csc: ~
  # Labels for every object.
  common_labels: ~

  # The `schedulerName` that all three processes serve, if not `volcano`.
  scheduler_name: ~
  # The scheduler's configuration. If unset, the cluster's own stays, or the default is installed.
  scheduler_config_override: ~
  # Optional hooks to turn on, as paths separated by commas. It turns no other hook off.
  enabled_admissions: ~
  # The resource groups for the hook `/pods/mutate`.
  admission_config_override: ~
  # Further conditions on the namespaces that the webhooks cover.
  webhooks_namespace_selector_expressions: ~
  # Installs Prometheus and Grafana in `volcano-monitoring`.
  metrics_enable: false

  # Set `SchedulingGatesQueueAdmission=true` in both, or in neither.
  admission_feature_gates: ~
  scheduler_feature_gates: ~
  # The controllers' flag `--controllers`. `"*"` adds the sharding controller.
  controller_enabled_controllers: ~
  # If both are set, the chart creates the sharding controller's ConfigMap.
  sharding_configmap_enable: true
  sharding_configmap_data: ~
  # Each scheduler's sharding mode (`none`, `soft` or `hard`) and the name of its NodeShard.
  scheduler_sharding_mode: ~
  scheduler_sharding_name: ~
  agent_scheduler_sharding_mode: ~
  agent_scheduler_sharding_name: ~

  # Installs the agent scheduler. It uses the scheduler's resources, log level and labels.
  agent_scheduler_enable: false
  agent_scheduler_replicas: 1
  agent_scheduler_name: agent-scheduler
  # Its configuration. Unlike in Volcano's chart, `scheduler_config_override` does not set this.
  agent_scheduler_config_override: ~

  # Installs the colocation agent on every node. It always runs as root.
  colocation_enable: false
  agent_resources: ~
  # The flags of `pyroclast agent` that have these names.
  agent_supported_features: ~
  agent_kube_cgroup_root: ~
  agent_extend_resource_cpu_name: ~
  agent_extend_resource_memory_name: ~

certManager:
  # Has cert-manager issue the webhook's certificate, in place of `volcano-admission-init`.
  enabled: false
  # An Issuer or ClusterIssuer that fills in `ca.crt`. Without one, the chart creates a CA.
  issuerRef: ~

serviceMonitor:
  # Has the Prometheus Operator scrape the processes. Set any labels that it selects by.
  enabled: false
  labels: {}

prometheusRule:
  # Gives the Prometheus Operator the alerts. Set any labels that it selects by.
  enabled: false
  labels: {}
