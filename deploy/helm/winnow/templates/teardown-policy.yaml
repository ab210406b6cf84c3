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
    - name: forced
      expression: oldObject.metadata.?annotations[?'winnow/force-delete'].orValue('') == 'true'
  validations:
    # An app that is already being deleted has nothing left to guard.
    - expression: "!variables.needed || variables.forced || has(oldObject.metadata.deletionTimestamp)"
      reason: Forbidden
      messageExpression: >-
        oldObject.metadata.name + ' is needed by ' + params.data[variables.key] +
        '. Delete those first, or annotate it with winnow/force-delete=true.' +
        ' If an ApplicationSet owns it or winnow is down, remove the key ' + variables.key +
        ' from the ConfigMap ' + params.metadata.namespace + '/winnow-teardown,' +
        ' or set validationActions to [Warn] in the ValidatingAdmissionPolicyBinding {{ $name }}.'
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
