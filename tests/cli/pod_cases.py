"""Pod specs that the API server refuses, each with what `rota validate` must say, and some that it accepts."""


def pod(container=None, **fields):
    return {"containers": [{"name": "main", "image": "busybox", **(container or {})}], **fields}


def mounting(*mounts):
    return pod({"volumeMounts": list(mounts)}, volumes=[{"name": "data"}])


def variable(**fields):
    return pod({"env": [{"name": "A", **fields}]})


MAIN = "containers[0]"
SECRET_KEY = {"secretKeyRef": {"name": "s", "key": "k"}}
INIT = {"name": "init", "image": "busybox"}
PROBE = {"exec": {"command": ["true"]}}

REFUSED = [
    (pod({"comand": ["date"]}), f'{MAIN}.comand: unknown field; did you mean "command"?'),
    (pod({"resources": {"limit": {}}}), f'{MAIN}.resources.limit: unknown field; did you mean "limits"?'),
    (pod(nodeSelecter={}), 'nodeSelecter: unknown field; did you mean "nodeSelector"?'),
    (pod({"command": "date"}), f"{MAIN}.command: must be a list"),
    (pod({"args": ["--port", 80]}), f"{MAIN}.args[1]: must be text; put it in quotes"),
    (pod({"image": None}), f"{MAIN}.image: is required"),
    (pod({"image": 7}), f"{MAIN}.image: must be text"),
    (pod({"image": "busybox\n"}), f"{MAIN}.image: must not begin or end with a space"),
    (pod({"name": "Main"}), f"{MAIN}.name: must be at most 63 lower-case letters"),
    (pod({"imagePullPolicy": "always"}), f"{MAIN}.imagePullPolicy: must be one of"),
    (pod({"ports": [{"containerPort": 70000}]}), f"{MAIN}.ports[0].containerPort: must be from 1"),
    (pod({"ports": [{"containerPort": 80, "protocol": "HTTP"}]}), f"{MAIN}.ports[0].protocol: must be one"),
    (pod({"securityContext": {"runAsUser": "1"}}), f"{MAIN}.securityContext.runAsUser: must be a whole"),
    (
        pod({"securityContext": {"privileged": True, "allowPrivilegeEscalation": False}}),
        f"{MAIN}.securityContext.allowPrivilegeEscalation: cannot be false",
    ),
    (
        pod({"resources": {"limits": {"memory": "64MB"}}}),
        f'{MAIN}.resources.limits.memory: is not a quantity; did you mean "64Mi"?',
    ),
    (pod({"resources": {"limits": {"cpu": "1 core"}}}), f"{MAIN}.resources.limits.cpu: is not a quantity"),
    (pod({"resources": {"limits": {"cpu": -1}}}), f"{MAIN}.resources.limits.cpu: must not be negative"),
    (pod({"resources": {"limits": {"CPU": 1}}}), f"{MAIN}.resources.limits.CPU: must be one of cpu"),
    (
        pod({"resources": {"requests": {"memory": "1Gi"}, "limits": {"memory": "1G"}}}),
        f"{MAIN}.resources.requests.memory: must not exceed the limit of 1G",
    ),
    (variable(value=5432), f"{MAIN}.env[0].value: must be text; put it in quotes"),
    (variable(value=True), f"{MAIN}.env[0].value: must be text; put it in quotes"),
    (variable(name="A=1"), f"{MAIN}.env[0].name: must not be empty or contain '='"),
    (variable(value="x", valueFrom=SECRET_KEY), f"{MAIN}.env[0].valueFrom: cannot be used together"),
    (variable(valueFrom={}), f"{MAIN}.env[0].valueFrom: must have exactly one source"),
    (
        variable(valueFrom={"secretKeyRef": {"name": "s"}}),
        f"{MAIN}.env[0].valueFrom.secretKeyRef.key: is required",
    ),
    (pod({"envFrom": [{"prefix": "A"}]}), f"{MAIN}.envFrom[0]: must have either"),
    (
        mounting({"name": "dta", "mountPath": "/a"}),
        f'{MAIN}.volumeMounts[0].name: the pod has no volume "dta"; did you mean "data"?',
    ),
    (
        mounting(*[{"name": "data", "mountPath": "/a"}] * 2),
        f"{MAIN}.volumeMounts[1].mountPath: is used twice",
    ),
    (
        mounting({"name": "data", "mountPath": "/a", "subPath": "a/../b"}),
        f"{MAIN}.volumeMounts[0].subPath: must be a relative path",
    ),
    (
        mounting({"name": "data", "mountPath": "/a", "subPath": "a", "subPathExpr": "b"}),
        f"{MAIN}.volumeMounts[0].subPathExpr: cannot be used together",
    ),
    (pod(volumes=[{"name": "a"}, {"name": "a"}]), 'volumes[1].name: "a" is used twice'),
    (
        pod(volumes=[{"name": "a", "emptyDir": {}, "secret": {"secretName": "s"}}]),
        "volumes[0]: must have one source",
    ),
    (pod(initContainers=[INIT | {"name": "main"}]), f'{MAIN}.name: "main" is used twice'),
    (
        pod(initContainers=[INIT | {"startupProbe": PROBE}]),
        "initContainers[0].startupProbe: needs restartPolicy",
    ),
    (pod(ephemeralContainers=[INIT]), "ephemeralContainers: cannot be set"),
    (pod(nodeSelector={"example.com/pool": "a b"}), "nodeSelector.example.com/pool: must be at most 63"),
    (pod(nodeSelector={"a/b/c": "d"}), "nodeSelector.a/b/c: the key must be"),
    (pod(serviceAccountName="my_account"), "serviceAccountName: must consist of"),
    (pod(activeDeadlineSeconds=0), "activeDeadlineSeconds: must be at least 1"),
    (pod(dnsPolicy="ClusterOnly"), "dnsPolicy: must be one of"),
    (pod(tolerations=[{"key": "a", "effect": "NoSchedul"}]), "tolerations[0].effect: must be one of"),
    (pod(tolerations=[{"operator": "Exists", "value": "b"}]), "tolerations[0].value: must be empty"),
    (pod(tolerations=[{"effect": "NoSchedule"}]), "tolerations[0].operator: must be Exists"),
]

ACCEPTED = [
    pod(
        {"resources": {"requests": {"cpu": 0.1, "memory": "1e9"}, "limits": {"cpu": "100m", "memory": "1G"}}}
    ),
    pod({"resources": {"limits": {"nvidia.com/gpu": 1, "ephemeral-storage": " .5Gi "}}}),
    pod({"imagePullPolicy": "", "args": None, "livenessProbe": {"httpGet": {"port": "http"}}}),
    pod(initContainers=[INIT | {"restartPolicy": "Always", "startupProbe": PROBE}]),
    pod(tolerations=[{"operator": "Exists"}], nodeSelector={"kubernetes.io/os": ""}),
    variable(name="my.name-1", value="", valueFrom=SECRET_KEY),
    mounting({"name": "data", "mountPath": "/a", "subPath": "a..b"}, {"name": "data", "mountPath": "/b"}),
]
