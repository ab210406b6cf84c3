// Package sim has only tests. They run the tracker and the rollout together, in
// virtual time, between a simulated Git server and a simulated Argo CD.
package sim
