// Package e2e has only tests and benchmarks, behind the build tag e2e. They run
// the built program against real parts, with the shipped Role and arguments.
package e2e
