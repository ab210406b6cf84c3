{{- if .Values.syncGate }}
{{- $name := print "winnow-sync-gate" (include "winnow.suffix" .) }}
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
        operations: [UPDATE]
  # Every other write, such as one of the status, ends here. A person, winnow and
  # a RollingSync all give a user name or leave out `automated`.
  matchConditions:
    - name: auto-sync-starts
      expression: >-
        has(object.operation) && !has(oldObject.operation) &&
        object.operation.?initiatedBy.?automated.orValue(false) &&
        object.operation.?initiatedBy.?username.orValue('') == ''
  variables:
    - name: closed
      expression: >-
        params.?data[?'sync-gate'].orValue('').trim() == 'true' &&
        params.?data.?mode.orValue('enforce').trim() == 'enforce'
    - name: annotations
      expression: object.metadata.?annotations.orValue({})
    - name: ordered
      expression: >-
        ['depends-on', 'depends-on-selector', 'wave-group', 'wave-scope', 'if-missing', 'sync', 'resync', 'soak', 'hold-timeout']
        .exists(key, variables.annotations[?('winnow/' + key)].orValue('').trim() != '')
    # The cluster may have another Argo CD. A new app's status does not yet name its controller, but the request does.
    - name: ours
      expression: >-
        object.metadata.namespace == params.metadata.namespace ||
        (oldObject.?status.?controllerNamespace.hasValue()
          ? oldObject.status.controllerNamespace == params.metadata.namespace
          : !request.userInfo.username.startsWith('system:serviceaccount:') ||
            request.userInfo.username.startsWith('system:serviceaccount:' + params.metadata.namespace + ':'))
    # What the last operation synced. A dry run also leaves a result, but deployed nothing.
    - name: synced
      expression: >-
        oldObject.?status.?operationState.?operation.?sync.?dryRun.orValue(false)
          ? {} : oldObject.?status.?operationState.?syncResult.orValue({})
    - name: selfHeal
      expression: >-
        size(object.spec.?sources.orValue([])) > 0
          ? has(variables.synced.revisions) &&
            variables.synced.revisions == object.operation.?sync.?revisions.orValue([]) &&
            (!has(variables.synced.sources) || variables.synced.sources == object.spec.sources)
          : has(variables.synced.revision) &&
            variables.synced.revision == object.operation.?sync.?revision.orValue('') &&
            (!has(variables.synced.source) || !has(object.spec.source) || variables.synced.source == object.spec.source)
    - name: waitsFor
      expression: >-
        [['depends-on', ''], ['depends-on-selector', 'the apps that match '], ['wave-group', 'the earlier waves of ']]
        .filter(kind, variables.annotations[?('winnow/' + kind[0])].orValue('').trim() != '')
        .map(kind, kind[1] + string(variables.annotations['winnow/' + kind[0]]).trim().replace('\n', ' '))
  validations:
    # winnow doctor asks with a dry run whether the policy is in force, and how it reads the ConfigMap.
    - expression: >-
        !(request.?dryRun.orValue(false) && object.operation.?info.orValue([]).exists(entry, entry.name == 'winnow/probe'))
      reason: Forbidden
      messageExpression: "variables.closed ? 'the sync gate is closed' : 'the sync gate is open'"
    - expression: "!variables.closed || !variables.ordered || !variables.ours || variables.selfHeal"
      reason: Forbidden
      message: winnow starts this sync once the app's dependencies are ready. To override that, sync the app by hand.
      messageExpression: >-
        'winnow starts this sync in its turn. It waits for ' +
        (size(variables.waitsFor) > 0 ? variables.waitsFor.join(', and for ') : 'a free slot') +
        '. To override that, sync the app by hand. For the reason, run: winnow explain ' + object.metadata.name
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels:
    app.kubernetes.io/name: winnow
spec:
  policyName: {{ $name }}
  # To open the gate, set sync-gate to "false" in the ConfigMap. If the binding is deleted and
  # made again, the API server can keep the ConfigMap as it was until it restarts.
  validationActions: [Deny]
  paramRef:
    name: winnow-config
    namespace: {{ .Release.Namespace }}
    parameterNotFoundAction: Allow
{{- end }}
