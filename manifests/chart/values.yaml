# Volcano's names, so that its values files keep working. docs/install.md lists the differences.
basic:
  # The image is <image_registry>/<image_name>:<image_tag_version>.
  image_registry: ""
  image_name: pyroclast
  image_tag_version: ""  # the chart's own version
  image_pull_policy: IfNotPresent
  image_pull_secret: ""
  admission_secret_name: volcano-admission-secret
  admission_port: 8443

custom:
  # Each key of this block also exists with the prefixes controller_ and scheduler_.
  admission_enable: true
  admission_replicas: 1
  admission_resources: ~
  admission_log_level: ~
  admission_labels: ~
  admission_podLabels: ~
  controller_enable: true
  controller_replicas: 1
  scheduler_enable: true
  scheduler_replicas: 1

  # For every pod. With a component's prefix in place of default_, for that component's pods.
  default_affinity: ~
  default_tolerations: ~
  default_ns: ~  # a node selector
  default_sc: ~  # laid over the pod's security context
  default_csc: ~  # laid over the container's; for a component it is <prefix>_main_csc

  common_labels: ~
  scheduler_name: ~
  # Without it, the cluster's own configuration stays, or else the default is installed.
  scheduler_config_override: ~
  # The webhook's resource groups, for /pods/mutate.
  admission_config_override: ~
  # Paths with commas between. The hooks on Pyroclast's own kinds are on whatever this says.
  enabled_admissions: ~
  webhooks_namespace_selector_expressions: ~
  # Installs Prometheus and Grafana in volcano-monitoring.
  metrics_enable: false

  # Set SchedulingGatesQueueAdmission=true in both, or in neither.
  admission_feature_gates: ~
  scheduler_feature_gates: ~

  # "*" adds the sharding controller, which reads sharding_configmap_data.
  controller_enabled_controllers: ~
  sharding_configmap_enable: true
  sharding_configmap_data: ~
  scheduler_sharding_mode: ~  # none, soft or hard
  scheduler_sharding_name: ~  # volcano

  # Installs the agent scheduler. It takes the prefix agent_scheduler_ for the default_ values,
  # and the scheduler's resources, log level and labels.
  agent_scheduler_enable: false
  agent_scheduler_replicas: 1
  agent_scheduler_name: agent-scheduler
  agent_scheduler_config_override: ~
  agent_scheduler_sharding_mode: ~
  agent_scheduler_sharding_name: ~  # agent-scheduler

  # Installs the colocation agent on every node. It takes the prefix agent_ for the default_ values.
  colocation_enable: false
  agent_supported_features: ~  # OverSubscription,Eviction,Resources; "*" is all
  agent_kube_cgroup_root: ~
  agent_extend_resource_cpu_name: ~
  agent_extend_resource_memory_name: ~
  agent_resources: ~

# Has cert-manager issue the webhook's certificate, in place of volcano-admission-init.
certManager:
  enabled: false
  # An Issuer or ClusterIssuer that fills in ca.crt. Without one, the chart makes a CA.
  issuerRef: ~

# For the Prometheus Operator. It may select by these labels.
serviceMonitor:
  enabled: false
  labels: {}
prometheusRule:
  enabled: false
  labels: {}
