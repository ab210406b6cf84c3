package argo

import (
	"slices"
	"testing"
	"time"

	"sigs.k8s.io/yaml"
)

func decode(t *testing.T, text string) *App {
	t.Helper()
	data, err := yaml.YAMLToJSON([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	app, err := DecodeApp(data)
	if err != nil {
		t.Fatal(err)
	}
	return app
}

func TestComparedToMatchesUpToZeroValues(t *testing.T) {
	for compared, want := range map[string]bool{
		`{repoURL: u, helm: {valuesObject: {enabled: false}}}`:          true,
		`{repoURL: u, helm: {valuesObject: {enabled: true}}}`:           false,
		`{repoURL: u, helm: {valuesObject: {other: false}}}`:            false,
		`{repoURL: u, path: p, helm: {valuesObject: {enabled: false}}}`: false,
	} {
		app := decode(t, `
spec: {source: {repoURL: u, path: "", directory: {recurse: false}, helm: {skipCrds: false, valuesObject: {enabled: false, unset: null}}}}
status: {sync: {comparedTo: {source: `+compared+`}}}`)
		if app.Status.Current != want || app.Sources[0].Directory != nil {
			t.Errorf("against %s: %+v", compared, app)
		}
	}
}

func TestComparedCommits(t *testing.T) {
	multi := `spec: {sources: [{repoURL: a}, {repoURL: b, ref: values}]}` + "\n"
	if app := decode(t, multi+`status: {sync: {revisions: [one, two]}}`); app.Compared(1) != "two" {
		t.Errorf("%+v", app.Status)
	}
	if app := decode(t, multi+`status: {sync: {revision: main}}`); app.Compared(0) != "" {
		t.Errorf("a failed comparison gave %+v", app.Status)
	}
	app := decode(t, `
spec: {sourceHydrator: {drySource: {repoURL: u, targetRevision: main, path: dry}, syncSource: {targetBranch: env, path: wet}}}
status: {sync: {revision: w, comparedTo: {source: {repoURL: u, targetRevision: env, path: wet}}}, sourceHydrator: {lastComparedDryRevision: d}}`)
	if app.Compared(DrySource) != "d" || app.Compared(0) != "w" || app.Source(0).TargetRevision != "env" || !app.Status.Current {
		t.Errorf("%+v", app)
	}
}

func TestRollbackIsToldFromAManualSync(t *testing.T) {
	for history, want := range map[string][]string{
		"{revision: a}, {revision: b}, {revision: a}": {"b"}, "{revision: b}, {revision: a}": nil,
		"{revision: a}, {revision: a, source: {repoURL: u}}, {revision: a}": {"a"}, "{revision: a}, {revision: b, source: {repoURL: since-edited}}, {revision: a}": nil,
	} {
		app := decode(t, `{spec: {source: {repoURL: u}}, status: {history: [`+history+`], operationState: {phase: Succeeded, syncResult: {revision: a}}}}`)
		if got := app.Status.Last.RolledBackFrom; !slices.Equal(got, want) {
			t.Errorf("after %s: %v", history, got)
		}
	}
}

func TestADryRunIsNoAttempt(t *testing.T) {
	app := decode(t, `{spec: {source: {repoURL: u}}, status: {history: [{revision: a, deployedAt: "2026-01-01T00:00:00Z"}],
  operationState: {phase: Succeeded, finishedAt: "2026-02-02T00:00:00Z", operation: {sync: {dryRun: true}}, syncResult: {revision: b}}}}`)
	if last := app.Status.Last; last.Revisions[0] != "a" || last.FinishedAt.Month() != time.January {
		t.Errorf("%+v", last)
	}
}

func TestAnOperationThatWasRemovedHasEnded(t *testing.T) {
	const running = `spec: {source: {repoURL: u}}, status: {operationState: {phase: Running, syncResult: {revision: b}}}}`
	if last := decode(t, `{operation: {sync: {}}, `+running).Status.Last; !last.Running() {
		t.Errorf("with the operation: %+v", last)
	}
	if last := decode(t, `{`+running).Status.Last; last.Running() || last.Phase == Succeeded || last.Message == "" {
		t.Errorf("without it: %+v", last)
	}
}

func TestAnOperationCopiesNothingThatWouldChangeItsMeaning(t *testing.T) {
	app := decode(t, `{metadata: {annotations: {winnow/sync: auto}}, spec: {source: {helm: {valuesObject: {a: null}}}, syncPolicy: {retry: {limit: 2, refresh: true}}}}`)
	if retry, _ := yaml.Marshal(app.Sync.Retry); string(retry) != "limit: 2\n" || app.Sync.Source != nil {
		t.Errorf("%+v, with %s", app.Sync, retry)
	}
}

func TestHydration(t *testing.T) {
	for operation, want := range map[string]string{
		`{phase: Hydrating}`: "hydrating", `{phase: Failed}`: "its hydration failed",
		`{phase: Hydrated, finishedAt: "2026-01-01T00:00:01Z"}`: "hydrating", `{phase: Hydrated, finishedAt: "2026-01-01T00:00:00Z"}`: "",
	} {
		app := decode(t, `{spec: {sourceHydrator: {drySource: {}}}, status: {reconciledAt: "2026-01-01T00:00:00Z", sourceHydrator: {currentOperation: `+operation+`}}}`)
		if app.Status.Hydration != want {
			t.Errorf("%s: got %q", operation, app.Status.Hydration)
		}
	}
}

func TestProjectPermitsRepo(t *testing.T) {
	const url = "git@git.example.com:Org/app.git"
	for want, lists := range map[bool][][]string{
		true:  {{"*"}, {"git@git.example.com:org/*"}, {"ssh://git@git.example.com/org/app"}, {"!https://other.example/**"}},
		false: {nil, {"https://git.example.com/org/app"}, {"git@git.example.com:*"}, {"*", "!git@git.example.com:org/*"}, {"{"}},
	} {
		for _, list := range lists {
			if got := (&Project{SourceRepos: list}).PermitsRepo(url); got != want {
				t.Errorf("%q: got %t", list, got)
			}
		}
	}
}

func TestNamespaceListed(t *testing.T) {
	list := []string{"team-*", "/^(?!kube-).*-apps$/"}
	for namespace, want := range map[string]bool{"team-a": true, "shop-apps": true, "kube-apps": false, "other": false} {
		if got := NamespaceListed(list, namespace); got != want {
			t.Errorf("%s: got %t", namespace, got)
		}
	}
}

func TestSyncWindows(t *testing.T) {
	app := &App{Meta: Meta{Key: Key{Name: "web"}}, Destination: Destination{Name: "east", Namespace: "shop"}}
	noon := time.Date(2026, 1, 5, 12, 30, 0, 0, time.UTC)
	window := func(kind, schedule string) Window {
		return Window{Kind: kind, Schedule: schedule, Duration: "1h", Clusters: []string{"e*"}}
	}
	zoned, both := window("deny", "0 21 * * *"), window("deny", "0 12 * * *")
	zoned.TimeZone, both.All, both.Namespaces = "Asia/Tokyo", true, []string{"other"}
	for name, c := range map[string]struct {
		windows []Window
		blocked bool
	}{
		"an active deny":          {[]Window{window("allow", "0 12 * * *"), window("deny", "0 12 * * *")}, true},
		"a deny at another time":  {[]Window{window("deny", "0 9 * * *")}, false},
		"a closed allow":          {[]Window{window("allow", "0 9 * * *")}, true},
		"one allow of two":        {[]Window{window("allow", "0 9 * * *"), window("allow", "0 12 * * *")}, false},
		"a time zone":             {[]Window{zoned}, true},
		"andOperator, half a hit": {[]Window{both}, false},
		"a bad schedule":          {[]Window{window("allow", "soon")}, true},
	} {
		if why := (&Project{SyncWindows: c.windows}).Blocks(app, noon); (why != "") != c.blocked {
			t.Errorf("%s: got %q", name, why)
		}
	}
}

func FuzzDecode(f *testing.F) {
	f.Add([]byte(`{"spec": {"sources": [{"helm": {"valuesObject": {}}}, null], "generators": [{"matrix": {"generators": [{"git": {}}]}}]}, "status": {"operationState": {}}}`))
	f.Add([]byte(`{"spec": {"sourceHydrator": {}, "syncWindows": [{"schedule": "TZ=", "applications": ["*"]}]}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		_, _ = DecodeAppSet(data)
		if project, err := DecodeProject(data); err == nil {
			project.PermitsRepo("https://git.example.com/org/r")
			project.Blocks(&App{}, time.Unix(0, 0))
		}
		if app, err := DecodeApp(data); err == nil {
			for _, i := range app.SourceIndexes() {
				if app.Source(i) == nil {
					t.Errorf("source %d is nil, compared at %q", i, app.Compared(i))
				}
			}
		}
	})
}
