# The defaults name what `make image` builds.
image:
  repository: rota
  tag: dev
  # sha256:…; it wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# One leads, and the others stand by.
replicaCount: 2
# The TLS port on the operator's pods, which is 8443 on the Service. The CLI reads through the API server, which
# on EKS and private GKE clusters reaches only a few ports; 10250 is one of them.
containerPort: 8180
# The port for probes and for pods that do not speak TLS, which is 8180 on the Service.
plainContainerPort: 8181
tls:
  # A cert-manager issuer whose Secrets have a ca.crt, such as {kind: ClusterIssuer, name: internal}.
  # Empty: a hook makes a certificate authority, and a CronJob renews the certificates.
  issuerRef: {}

# The namespaces to serve, with a Role in each. They must exist. Empty: the whole cluster.
watchNamespaces: []
# Runs in progress over all Jobs. null: no limit.
maxRunning: null
# How long a standby waits for a leader that has stopped renewing its Lease. After a crash, it does not wait.
leaseDuration: 5s
# How long a finished pod stays at least, and how many finished pods may stay over all Jobs.
podLinger: 1m
maxFinishedPods: 2000
# The most that logs, and that the history of runs, may take in the database, such as 5Gi. Empty: a half and 15% of
# the built-in database's volume, and no limit for an external database.
maxLogStorage: ""
maxRunStorage: ""
# The most memory that one namespace's objects may take in each replica.
maxCachePerNamespace: 128Mi
# For schedules with prestart.
prestart:
  # The most pods that one namespace may hold ahead of their due times. 0 turns prestart off.
  maxHeldPods: 100
  # The image that held pods copy the gate from. Tenants' pods must be able to pull it. Empty: the image above.
  gateImage: ""
# debug, info, warning or error; json or text.
logLevel: info
logFormat: json

# Receivers of notifications by name, as in docs/configuration.md. They are stored in a Secret.
receivers: {}
# Or a Secret of your own, with that mapping under the key receivers.yaml.
existingReceiversSecret: ""

# The shared console, and the HTTP endpoint of JobTriggers. Put an Ingress or an HTTPRoute before its Service.
gateway:
  enabled: false
  replicaCount: 2
  # Where people reach it, such as https://rota.example.com. Notifications link there if sign-in is configured.
  url: ""
  # Without an issuer, the gateway serves only triggers. The claims and prefixes must match the API server's.
  oidc:
    issuer: ""
    clientId: ""
    # A Secret with the key sessionKey (32 random characters or more), and clientSecret unless the client is public.
    existingSecret: ""
    # A ConfigMap whose key ca.crt has the provider's certificate authority, if that is a private one.
    caConfigMap: ""
    scopes: [openid, email, profile]
    usernameClaim: email
    usernamePrefix: ""
    groupsClaim: groups
    groupsPrefix: ""
  sessionDuration: 1h
  # Keys for signed requests by name, as in docs/configuration.md. They are stored in a Secret.
  keys: {}
  # Or a Secret of your own, with that mapping under the key keys.yaml.
  existingKeysSecret: ""
  resources:
    requests: {cpu: 50m, memory: 128Mi}
  extraEnv: []

# A PostgreSQL of your own. Naming a Secret here turns the built-in one off.
externalDatabase:
  existingSecret: ""
  # The key that holds a libpq URL. CloudNativePG's is uri.
  key: uri
# An upgrade refuses to move a working installation to an empty database, unless this is true.
startWithEmptyDatabase: false

# The built-in PostgreSQL: one pod with a volume.
postgresql:
  enabled: true
  image:
    repository: docker.io/library/postgres
    tag: "17"
    digest: ""
    pullPolicy: IfNotPresent
  # A Secret with the key password. Without it one is generated, which `helm template` and Argo CD cannot keep.
  existingSecret: ""
  # Neither can be changed by an upgrade. An empty class is the cluster's default.
  persistence:
    size: 10Gi
    storageClass: ""
  # A nightly pg_dump to a second volume.
  backup:
    enabled: true
    # The hour in UTC, and how many dumps stay.
    hour: 3
    keep: 5
    includeLogs: false
    # An empty class is that of the database's volume.
    persistence:
      size: 5Gi
      storageClass: ""
  # Server settings, such as shared_buffers: 512MB.
  parameters: {}
  resources:
    requests: {cpu: 100m, memory: 256Mi}
  podSecurityContext:
    runAsNonRoot: true
    runAsUser: 999
    runAsGroup: 999
    fsGroup: 999
    fsGroupChangePolicy: OnRootMismatch
    seccompProfile: {type: RuntimeDefault}
  podAnnotations: {}
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []
  affinity: {}

# A hook installs and upgrades the CRDs, so that no rollback takes them back.
crds:
  enabled: true
  # false: uninstalling deletes them, and with them every Job, schedule and run.
  keep: true

rbac:
  # The ClusterRoles rota-view, rota-edit, rota-run and rota-approve. A cluster has them once.
  userRoles: true
  # Whether view includes rota-view, and edit and admin include rota-edit.
  aggregate: true
  # Outside rota-system, and with userRoles, lets every user's CLI read which namespace Rota is in.
  announceNamespace: true
  # The operator's right to check callers' tokens, which only a ClusterRole can give.
  # Without it, the CLI's history and logs and the pods' reports over HTTP do not work.
  reviews: true
  # Lets everyone who is signed in reach the TLS port through the API server, as the CLI does. Rota checks each caller.
  proxyForEveryone: true
  # Without that: who may do so, besides those with a role in this namespace.
  # Such as: [{kind: Group, name: developers}]
  proxySubjects: []
  # Who may ask for a token of rota-viewer, which reads the history and logs of every namespace served.
  viewerTokenSubjects: []
  # The same for one namespace each, with an account rota-viewer in that namespace. The namespaces must exist.
  # Such as: {billing: [{kind: Group, name: billing}]}
  namespaceViewers: {}

# Admission policies that check the names in starts, stops and pauses, who may approve a task, and that only
# someone who may create Jobs gives a flow a template, a worker or a workspace. Without them, whoever may write a flow
# may run any pod in its namespace, approvals are refused, and the gateway cannot be installed.
admissionPolicy:
  enabled: true
  # Who may name someone else, such as a portal or a backup tool. The other checks still apply to them.
  # While this lists anyone, the audit shows no name as verified.
  exemptUsers: []

metrics:
  # false leaves only totals, and the alerts then use those.
  perJob: true
  # The most Jobs and flows of one namespace that have series of their own, and the most invalid objects.
  objectsPerNamespace: 1000
  # true, false, or auto: where the Prometheus Operator's CRDs exist.
  serviceMonitor:
    enabled: auto
    interval: 30s
    labels: {}
  prometheusRule:
    enabled: auto
    labels: {}
    # Names of alerts to leave out.
    disabled: []
  # A ConfigMap for Grafana's sidecar.
  dashboard:
    enabled: false
    labels: {grafana_dashboard: "1"}
    annotations: {}

# For the operator. The built-in PostgreSQL always has a policy.
networkPolicy:
  enabled: false
  # Peers that may reach the operator's ports. Empty: all. Jobs' pods, workers, the applications that
  # call them, Prometheus and the API server need to.
  from: []
  # Rules for the operator's egress, besides the other replicas and the built-in PostgreSQL. Empty: no limit.
  egress: []

podDisruptionBudget:
  enabled: true

resources:
  requests: {cpu: 100m, memory: 256Mi}
podSecurityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
# For every container of the chart.
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
serviceAccount:
  annotations: {}
commonLabels: {}
podLabels: {}
podAnnotations: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
# Empty: over nodes and zones, where there is more than one.
topologySpreadConstraints: []
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
