package tracker

import (
	"slices"
	"time"

	"github.com/argocd-winnow/winnow/internal/argo"
	"github.com/argocd-winnow/winnow/internal/decide"
	"github.com/argocd-winnow/winnow/internal/inputs"
	"github.com/argocd-winnow/winnow/internal/repo"
)

// member is one source of an app, or one generator of a set, on its line.
//
// Unless it is dirty, owes a refresh or is unsettled, its inputs are the same
// at its compared commit as at the line's cursor. That is what lets one diff
// from the cursor stand for all members.
type member struct {
	owner  *subject
	source int
	// line is nil for a generator whose repository or revision is a template.
	line *line
	// readings is replaced, never edited, since sweeps read it without the lock.
	readings []inputs.SourceInputs
	// stale is set while its inputs have yet to be inferred at the cursor.
	stale bool
	// unseen marks a generator that may have missed a push before winnow started.
	unseen bool
	gone   bool
	// compared is the commit in the app's status, and first the one it had when winnow first saw it.
	compared, first string
	grace           time.Time
	steps           []step
	questions       []question

	// debt is the refresh that is owed, and sent the one that Argo CD is working on.
	debt, sent *debt
	// hardDone is set when a hard refresh ended at the compared commit.
	hardDone bool
	// tries counts the refreshes made for the commit triedFor.
	tries     int
	triedFor  string
	endedAt   time.Time
	abandoned bool
}

// step is Argo CD moving an app from one commit to another. With
// manifest-generate-paths it may have kept stale manifests in doing so.
type step struct {
	from, to string
	// optional marks a step that is only supposed, and is dropped if its commits are gone.
	optional bool
	// found is set in shadow mode, when Argo CD found the app changed.
	found bool
}

const maxSteps = 8

func (m *member) addStep(s step) {
	if s.from == s.to || !repo.IsCommit(s.from) || !repo.IsCommit(s.to) || !s.found && !m.filtered() {
		return
	}
	if len(m.steps) == maxSteps { // Git is not keeping up. A step that cannot be checked asks for a hard refresh.
		s.from, m.steps = "", m.steps[:maxSteps-1]
	}
	m.steps = append(slices.Clip(m.steps), s)
}

// filtered reports whether Argo CD decides by its own diff whether to render the source again.
func (m *member) filtered() bool {
	return slices.ContainsFunc(m.readings, func(r inputs.SourceInputs) bool { return len(r.ArgoPaths) > 0 })
}

// unsettled reports whether the cursor says nothing about it.
func (m *member) unsettled() bool {
	return m.abandoned || m.owner.app != nil && !repo.IsCommit(m.compared)
}

func (m *member) dirty() bool { return m.line != nil && m.line.remote.dirty[m] != 0 }

// mark has a member judged from its own compared commit.
func (t *Tracker) mark(m *member) {
	if m.line == nil || !m.line.remote.usesGit() {
		return
	}
	r := m.line.remote
	r.dirty[m] = t.clock
	t.touch(m.owner)
	if r.failure == "" {
		signal(r.wake)
	}
}

func (t *Tracker) enter(m *member) {
	if m.line == nil {
		t.floating[m] = struct{}{}
		return
	}
	m.line.members[m] = struct{}{}
	readings := m.readings
	m.readings = nil
	m.file(readings)
	if m.owner.app != nil || m.unseen {
		t.mark(m)
	}
}

func (t *Tracker) leave(m *member) {
	m.gone = true
	l := m.line
	if l == nil {
		delete(t.floating, m)
		return
	}
	m.file(nil)
	delete(l.members, m)
	delete(l.always, m)
	delete(l.unheard, m)
	delete(l.remote.dirty, m)
	if len(l.members) == 0 {
		t.dropLine(l)
	}
}

// file replaces a member's readings, in the index too.
func (m *member) file(readings []inputs.SourceInputs) {
	paths, old := &m.line.paths, m.readings
	readings = slices.Clone(readings)
	kept := map[inputs.ID]bool{}
	// Adding comes first, so that the sets which both have are not dropped and filed again.
	for i := range readings {
		for _, set := range []**inputs.Set{&readings[i].Declared, &readings[i].Inferred} {
			if *set = paths.Add(m, *set); *set != nil {
				kept[(*set).ID()] = true
			}
		}
	}
	for _, r := range old {
		for _, set := range []*inputs.Set{r.Declared, r.Inferred} {
			if set != nil && !kept[set.ID()] {
				paths.Remove(m, set)
			}
		}
	}
	m.readings = readings
	m.classify()
}

// classify keeps the line's list of the members that the index cannot speak for.
func (m *member) classify() {
	if m.line == nil {
		return
	}
	always := m.unsettled()
	for i := range m.readings {
		reason, _ := decide.Everything(&m.readings[i])
		always = always || reason != ""
	}
	if always {
		m.line.always[m] = struct{}{}
	} else {
		delete(m.line.always, m)
	}
}

// recompared follows Argo CD to another compared commit.
func (t *Tracker) recompared(m *member, compared string, found bool) {
	l := m.line
	if !t.cfg.Shadow || found {
		m.addStep(step{from: m.compared, to: compared, found: found && t.cfg.Shadow})
	}
	if m.sent != nil {
		m.sent.path = append(m.sent.path, compared)
	}
	if !repo.IsCommit(m.first) {
		m.first = compared
	}
	m.compared, m.hardDone, m.abandoned, m.questions = compared, false, false, nil
	if d := m.debt; d != nil && d.Type != decide.Hard && d.goal != "" && d.goal == compared {
		m.debt = nil
	}
	m.classify()
	if !l.remote.usesGit() {
		m.steps = nil
		if delete(l.unheard, m); repo.IsCommit(compared) && compared != m.first && !l.announced.has(compared) {
			l.unheard[m] = struct{}{}
		}
	}
	if compared != l.tip || len(m.steps) > 0 || m.debt != nil || m.dirty() {
		t.mark(m)
	}
}

// question asks whether a member's inputs differ between a commit and its compared one.
type question struct {
	from              string
	answered, differs bool
}

const maxQuestions = 4

// Differs reports whether an app's inputs at the given revisions differ from
// those at its compared ones. What cannot be told differs. While Git has yet to
// answer, known is false, and an Update for the app follows.
func (t *Tracker) Differs(app *argo.App, revisions []string) (differs, known bool) {
	defer t.lock()()
	s := t.subjects[app.Key]
	if s == nil || s.app == nil || s.app.SpecID != app.SpecID || !slices.Equal(s.app.Status.Revisions, app.Status.Revisions) {
		return false, false
	}
	if len(revisions) != len(app.Sources) {
		return true, true
	}
	known = true
	for i, from := range revisions {
		if from == app.Compared(i) {
			continue
		}
		at := slices.IndexFunc(s.members, func(m *member) bool { return m.source == i })
		if at < 0 || !s.members[at].line.remote.usesGit() || !repo.IsCommit(from) || !repo.IsCommit(s.members[at].compared) {
			return true, true
		}
		m := s.members[at]
		switch q := slices.IndexFunc(m.questions, func(q question) bool { return q.from == from }); {
		case q < 0:
			m.questions = append(slices.Clip(m.questions[max(len(m.questions)-maxQuestions+1, 0):]), question{from: from})
			t.mark(m)
			known = false
		case !m.questions[q].answered:
			known = false
		case m.questions[q].differs:
			return true, true
		}
	}
	return false, known
}
