# A namespace for Cordon's pods, and the least that its users need there. See docs/kubernetes.md.
# Keep nothing else in it: whoever can make a job can read the namespace's secrets, and enter any of its pods.
apiVersion: v1
kind: Namespace
metadata:
  name: cordon
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: cordon-deny-all
  namespace: cordon
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: cordon-user
  namespace: cordon
rules:
  # A sandbox is a job of one pod. It is deleted by hand only if it did not start, or its link was lost.
  - {apiGroups: [batch], resources: [jobs], verbs: [create, delete]}
  # To wait for the pod, and to say why it ended. `kubectl exec` gets it first.
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch]}
  # The link. A WebSocket opens with a GET.
  - {apiGroups: [""], resources: [pods/exec], verbs: [get, create]}
  # To say why a job has no pod.
  - {apiGroups: [""], resources: [events], verbs: [list]}
  - {apiGroups: [networking.k8s.io], resources: [networkpolicies], resourceNames: [cordon-deny-all], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: cordon-users
  namespace: cordon
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: cordon-user}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: cordon-users}
