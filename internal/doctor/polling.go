package doctor

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/argocd-winnow/winnow/internal/kube"
)

// Keys of argocd-cm, and what Argo CD's programs make of them.
const (
	pollKey     = "timeout.reconciliation"
	hardPollKey = "timeout.hard.reconciliation"
	// pollVariable carries pollKey to the controller, and to the repo-server as the default of cacheFlag.
	pollVariable = "ARGOCD_RECONCILIATION_TIMEOUT"
	cacheFlag    = "--revision-cache-expiration"
	defaultPoll  = 2 * time.Minute
	defaultCache = 3 * time.Minute
)

const (
	// slowPoll is the least at which Argo CD's poll leaves the saving alone.
	slowPoll = time.Hour
	// longWait is the most that a change should go unnoticed.
	longWait = 10 * time.Minute
)

// parseDuration reads a duration as Argo CD does, which is with days too.
func parseDuration(text string) (time.Duration, bool) {
	if days, ok := strings.CutSuffix(text, "d"); ok {
		n, err := strconv.ParseUint(days, 10, 16)
		return time.Duration(n) * 24 * time.Hour, err == nil
	}
	d, err := time.ParseDuration(text)
	return d, err == nil && d >= 0
}

// long reports whether a period is too long to wait. Zero turns a poll off, and gives a cache its default of a day.
func long(d time.Duration) bool { return d == 0 || d > longWait }

func (e *exam) checkPolling(ctx context.Context) []Finding {
	if e.config.ConfigMaps == nil {
		return Polling.lacking("argocd-cm")
	}
	var found []Finding
	text := e.config.Setting(pollKey)
	poll, valid := parseDuration(text)
	if !valid {
		if poll = defaultPoll; text != "" {
			found = append(found, Polling.found(Warning, fmt.Sprintf("%s: %q is not a duration, so Argo CD uses its default", pollKey, text), "Give it a unit in argocd-cm, as in 1h."))
		}
	}
	found = append(found, e.judgePoll(poll))
	if hard, ok := parseDuration(e.config.Setting(hardPollKey)); ok && hard > 0 && hard < slowPoll {
		found = append(found, Polling.found(Warning, fmt.Sprintf("Argo CD renders every app without its cache every %s", hard),
			"Remove "+hardPollKey+" from argocd-cm, or raise it, and restart the application controller."))
	}
	if long(poll) {
		found = append(found, e.checkCache(ctx, poll))
	}
	return found
}

func (e *exam) judgePoll(poll time.Duration) Finding {
	state := "Argo CD polls every " + poll.String()
	if poll == 0 {
		state = "Argo CD's poll is off"
	}
	const restore = "remove " + pollKey + " from argocd-cm and restart the application controller."
	// With no poll at all a missed change stays missed.
	level := Warning
	if poll == 0 {
		level = Failure
	}
	switch {
	case long(poll) && !e.Options.Git:
		return Polling.found(level, state+", and with --git=false only that finds a change that a webhook hides or that no webhook announces", "Turn --git on, or "+restore)
	case long(poll) && e.settings.Shadow:
		return Polling.found(level, state+", and in shadow mode only that makes up for a lost webhook", "Set the mode to enforce, or "+restore)
	case long(poll) && e.Options.PollInterval == 0:
		return Polling.found(level, state+", and with --poll-interval=0 only that makes up for a lost webhook", "Set --poll-interval to 1m, or "+restore)
	case !e.Options.Git || e.settings.Shadow || e.Options.PollInterval == 0:
		return Polling.ok("%s; keep that while winnow is in shadow mode, has no Git, or does not poll", state)
	case poll != 0 && poll < slowPoll:
		return Polling.found(Warning, state+", and then renders every app again after any commit, which undoes the saving",
			"Give argocd-repo-server "+cacheFlag+"=3m, set "+pollKey+": 1h in argocd-cm, and restart the application controller.")
	}
	return Polling.ok("%s, and winnow polls every %s", state, e.Options.PollInterval)
}

type container struct {
	Name          string
	Command, Args []string
	Env           []struct{ Name, Value string }
}

// checkCache looks at the repo-server's arguments, since the lifetime of its cache of refs has no key of its own.
func (e *exam) checkCache(ctx context.Context, poll time.Duration) Finding {
	const fix = "Add " + cacheFlag + "=3m to the arguments of argocd-repo-server."
	var deployments struct {
		Items []struct {
			Spec struct {
				Template struct {
					Spec struct{ Containers []container }
				}
			}
		}
	}
	path := kube.Resource{Group: "apps", Version: "v1", Plural: "deployments"}.Path(e.Client.Namespace, "")
	why := "no Deployment here runs it"
	if err := e.Client.Do(ctx, http.MethodGet, path, nil, &deployments); err != nil {
		why = "winnow's Role cannot list Deployments"
	}
	for _, d := range deployments.Items {
		for _, c := range d.Spec.Template.Spec.Containers {
			if !strings.HasSuffix(c.Name, "repo-server") {
				continue
			}
			switch lifetime := c.cacheLifetime(poll); {
			case lifetime == 0:
				return Polling.found(Warning, "the repo-server keeps refs and chart indexes for its default of a day", fix)
			case long(lifetime):
				return Polling.found(Warning, fmt.Sprintf("the repo-server keeps refs and chart indexes for %s", lifetime), fix)
			default:
				return Polling.ok("the repo-server keeps refs and chart indexes for %s", lifetime)
			}
		}
	}
	return Polling.found(Unchecked, pollKey+" also lengthens the repo-server's cache of refs, unless its arguments say otherwise; "+why,
		"See that argocd-repo-server has "+cacheFlag+"=3m, or run doctor with a kubeconfig that may list Deployments.")
}

func (c *container) cacheLifetime(poll time.Duration) time.Duration {
	lifetime := defaultCache
	set := func(text string) {
		if d, ok := parseDuration(strings.Trim(text, `"'`)); ok {
			lifetime = d
		}
	}
	for _, variable := range c.Env {
		if variable.Name == pollVariable {
			lifetime = poll // Unless it has a value of its own, it refers to the key.
			set(variable.Value)
		}
	}
	// The arguments may be one line for a shell.
	words := strings.Fields(strings.ReplaceAll(strings.Join(slices.Concat(c.Command, c.Args), " "), "=", " "))
	for i := 1; i < len(words); i++ {
		if words[i-1] == cacheFlag {
			set(words[i])
		}
	}
	return lifetime
}
