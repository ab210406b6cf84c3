# Makes an overlay's `namespace:` reach the binding. Pointed elsewhere, the gate would stay open.
namespace:
  - kind: ValidatingAdmissionPolicyBinding
    path: spec/paramRef/namespace
