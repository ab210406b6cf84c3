# Takes out the two paths that ingress.yaml added. If they are no longer the first two, it fails and changes nothing.
- {op: test, path: /spec/rules/0/http/paths/0/backend/service/name, value: winnow}
- {op: test, path: /spec/rules/0/http/paths/1/backend/service/name, value: winnow}
- {op: remove, path: /spec/rules/0/http/paths/1}
- {op: remove, path: /spec/rules/0/http/paths/0}
