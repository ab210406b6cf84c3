{{- if .Values.teardownGuard }}
{{- $name := print "winnow-teardown" (include "winnow.suffix" .) }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels:
    app.kubernetes.io/name: winnow
spec:
  failurePolicy: Fail
  paramKind:
    apiVersion: v1
    kind: ConfigMap
  matchConstraints:
    resourceRules:
      - apiGroups: [argoproj.io]
        apiVersions: ["*"]
        resources: [applications]
        operations: [DELETE]
  variables:
    - name: key
      expression: oldObject.metadata.namespace + '_' + oldObject.metadata.name
    - name: needed
      expression: has(params.data) && variables.key in params.data
    - name: app
      expression: oldObject.metadata.namespace + '/' + oldObject.metadata.name
    - name: forced
      expression: oldObject.metadata.?annotations[?'winnow/force-delete'].orValue('') == 'true'
    # An ApplicationSet strips an annotation from its apps, and winnow restores a key of the list.
    # Neither touches an annotation on the list, which names apps as winnow/depends-on does.
    - name: forcedOnList
      expression: >-
        params.metadata.?annotations[?'winnow/force-delete'].orValue('').split(',').exists(name,
        name.trim() == variables.app || params.metadata.namespace + '/' + name.trim() == variables.app)
    # An app that is already being deleted has nothing left to guard.
    - name: going
      expression: has(oldObject.metadata.deletionTimestamp)
    # Kubernetes empties a namespace in the order of the names, and starts over at the first refusal.
    # It would never reach a dependent that comes after its dependency.
    - name: namespaceGoing
      expression: namespaceObject != null && has(namespaceObject.metadata.deletionTimestamp)
  validations:
    - expression: "!variables.needed || variables.forced || variables.forcedOnList || variables.going || variables.namespaceGoing"
      reason: Forbidden
      messageExpression: >-
        oldObject.metadata.name + ' is needed by ' + params.data[variables.key] +
        '. Delete those first, or annotate it with winnow/force-delete=true.' +
        ' If an ApplicationSet owns it, run: kubectl -n ' + params.metadata.namespace +
        ' annotate --overwrite configmap winnow-teardown winnow/force-delete=' + variables.app
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels:
    app.kubernetes.io/name: winnow
spec:
  policyName: {{ $name }}
  # To lift the guard for a time, make this [Warn]. If the binding is deleted and made
  # again, the API server can keep the list as it was until it restarts.
  validationActions: [Deny]
  paramRef:
    name: winnow-teardown
    namespace: {{ .Release.Namespace }}
    parameterNotFoundAction: Allow
{{- end }}
