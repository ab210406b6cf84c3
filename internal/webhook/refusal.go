package webhook

import (
	"sync"
	"time"

	"github.com/argocd-winnow/winnow/internal/limits"
)

// Refusal is a request in a known provider's name that winnow did not act on.
// It may come from anyone, so it holds no text from the request.
type Refusal struct {
	Time     time.Time
	Provider Provider
	// Outcome is unauthorized, malformed, too-large or overloaded, as in winnow_webhooks_total.
	Outcome string
	// Cause says what was wrong, and Cure what to change.
	Cause, Cure string
}

var cures = map[string]string{
	outcomeUnauthorized: "Give the provider's webhook and argocd-secret the same secret, and send the delivery again.",
	outcomeMalformed:    "Have the provider send its own payload unchanged, as JSON, and send the delivery again.",
	outcomeTooLarge:     "Raise webhook.maxPayloadSizeMB in argocd-cm. Until then only polling finds such a push.",
	outcomeOverloaded:   "Send the delivery again, or let polling find the push. If it goes on, look for a flood on the webhook port.",
}

// refusalKind is what refusals are thinned out by.
type refusalKind struct {
	provider Provider
	outcome  string
}

// refusals keeps a flood of bad requests from pushing all else out of the journal.
type refusals struct {
	mu   sync.Mutex
	last map[refusalKind]time.Time
}

func (r *refusals) due(kind refusalKind, now time.Time) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if now.Sub(r.last[kind]) < limits.RefusalGap {
		return false
	}
	r.last[kind] = now
	return true
}

// reportRefusal tells Config.Refused of a result, if it is a refusal.
func (h *Handler) reportRefusal(res result) {
	cure, refused := cures[res.outcome]
	if !refused || res.event.Provider == Unknown || h.config.Refused == nil {
		return
	}
	now := time.Now()
	if h.refusals.due(refusalKind{res.event.Provider, res.outcome}, now) {
		h.config.Refused(Refusal{Time: now, Provider: res.event.Provider, Outcome: res.outcome, Cause: res.cause.Error(), Cure: cure})
	}
}
