# Makes an overlay's `namespace:` reach the binding. Pointed elsewhere, it would allow every deletion.
namespace:
  - kind: ValidatingAdmissionPolicyBinding
    path: spec/paramRef/namespace
