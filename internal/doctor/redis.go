package doctor

import (
	"cmp"
	"context"

	"github.com/argocd-winnow/winnow/internal/replica"
)

func (e *exam) checkRedis(ctx context.Context) []Finding {
	if e.Options.Redis.URL == "" {
		return []Finding{Redis.ok("no --redis-url, so each replica acts alone and keeps its own history")}
	}
	client, err := replica.Connect(e.Options.Redis)
	if err != nil {
		return []Finding{Redis.found(Failure, err.Error(), "Correct --redis-url or --redis-ca-file.")}
	}
	defer func() { _ = client.Close() }()
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	// The leader's lock is a script on a key under the prefix, and an ACL can forbid either.
	prefix := cmp.Or(e.Options.RedisPrefix, "winnow:"+e.Client.Namespace)
	err = client.Eval(ctx, `return redis.call("exists", KEYS[1])`, []string{prefix + ":doctor"}).Err()
	switch {
	case err == nil:
		return []Finding{Redis.ok("it answers, and runs scripts on keys under %s", prefix)}
	case unreachable(err) && !e.InPod:
		return []Finding{Redis.found(Unchecked, "Redis cannot be reached from outside the cluster: "+err.Error(),
			"Run doctor in winnow's pod, or port-forward to Redis and pass that as --redis-url.")}
	case unreachable(err):
		return []Finding{Redis.found(Failure, "Redis cannot be reached, so each replica acts alone: "+err.Error(),
			"Check --redis-url, and that Redis's NetworkPolicy admits winnow's pods; Argo CD's own admits only Argo CD's.")}
	}
	return []Finding{Redis.found(Failure, "Redis cannot be used, so each replica acts alone: "+err.Error(),
		"Check WINNOW_REDIS_PASSWORD (Argo CD's is the key auth of the Secret argocd-redis), --redis-username and TLS, and allow the user scripts and keys under "+prefix+".")}
}
