package doctor

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"

	"github.com/argocd-winnow/winnow/internal/access"
	"github.com/argocd-winnow/winnow/internal/argo"
	"github.com/argocd-winnow/winnow/internal/metrics"
	"github.com/argocd-winnow/winnow/internal/mirror"
	"github.com/argocd-winnow/winnow/internal/repo"
)

// remotesAtOnce is small because doctor shares the memory of the pod that it runs in.
const remotesAtOnce = 4

// remote is one repository under one set of credentials, with all that read it so.
type remote struct {
	*access.Grant
	readers map[repo.Target][]argo.Key
	// annotated are the apps among them whose annotations can be too narrow.
	annotated map[repo.Target][]*argo.App
}

func (e *exam) remotes() []*remote {
	byGrant := map[[2]string]*remote{}
	add := func(url, project string, key argo.Key, target repo.Target) *remote {
		grant := e.policy.Grant(url, project, key.Namespace)
		id := [2]string{grant.Remote.ID, grant.Refusal}
		if byGrant[id] == nil {
			byGrant[id] = &remote{grant, map[repo.Target][]argo.Key{}, map[repo.Target][]*argo.App{}}
		}
		byGrant[id].readers[target] = append(byGrant[id].readers[target], key)
		return byGrant[id]
	}
	for _, app := range e.apps {
		for _, i := range app.SourceIndexes() {
			if source := app.Source(i); source.Tracked() {
				r, target := add(source.RepoURL, app.Project, app.Key, source.Target()), source.Target()
				if others := r.annotated[target]; annotated(app, i) && (len(others) == 0 || others[len(others)-1] != app) {
					r.annotated[target] = append(others, app)
				}
			}
		}
	}
	for _, set := range e.sets {
		for _, g := range set.Generators {
			if !g.Floating() && !g.Target().Pinned() {
				add(g.RepoURL, set.Project, set.Key, g.Target())
			}
		}
	}
	return slices.SortedFunc(maps.Values(byGrant), func(a, b *remote) int {
		return cmp.Or(cmp.Compare(a.Remote.URL, b.Remote.URL), cmp.Compare(a.Remote.ID, b.Remote.ID), cmp.Compare(a.Refusal, b.Refusal))
	})
}

func names(keys ...[]argo.Key) []string {
	var all []string
	for _, key := range slices.Concat(keys...) {
		all = append(all, key.String())
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// checkGit audits the annotations too, while it has each mirror.
func (e *exam) checkGit(ctx context.Context) []Finding {
	switch _, err := exec.LookPath("git"); {
	case !e.Options.Git:
		return []Finding{Git.found(Unchecked, "--git=false, so no repository was read and no annotation compared with one", "Run winnow audit in a clone to find narrow annotations.")}
	case err != nil:
		return []Finding{Git.found(Failure, "git is not on PATH", "Install it, or pass --git=false.")}
	case e.appsErr != nil || e.configErr != nil:
		return Git.lacking("the apps, their projects and the repository Secrets")
	}
	// Never the server's own mirrors, which it takes to be its alone.
	dir, err := os.MkdirTemp("", "winnow-doctor-")
	var pool *mirror.Pool
	if err == nil {
		defer func() { _ = os.RemoveAll(dir) }()
		pool, err = mirror.NewPool(mirror.PoolConfig{Dir: dir, MaxBytes: e.Options.CacheBytes / 4, Timeout: e.Options.GitTimeout, Metrics: metrics.New(prometheus.NewRegistry())})
	}
	if err != nil {
		return []Finding{Git.found(Unchecked, "no temporary folder: "+err.Error(), "Set TMPDIR to a folder that can be written to.")}
	}
	remotes := e.remotes()
	visits := make([]visit, len(remotes))
	var group errgroup.Group
	group.SetLimit(remotesAtOnce)
	for i, r := range remotes {
		group.Go(func() error { visits[i] = e.visit(ctx, pool, r); return nil })
	}
	_ = group.Wait()

	var found []Finding
	var all audit
	read := 0
	for _, v := range visits {
		found, all.narrow, all.apps = append(found, v.found...), append(all.narrow, v.narrow...), append(all.apps, v.apps...)
		if v.listed {
			read++
		}
	}
	if read > 0 || len(remotes) == 0 {
		found = append(found, Git.ok("repositories that answer, counted once for each set of credentials: %d of %d", read, len(remotes)))
	}
	return append(found, e.judgeAudit(all)...)
}

// visit is what one remote gave.
type visit struct {
	listed bool
	found  []Finding
	audit
}

func (e *exam) visit(ctx context.Context, pool *mirror.Pool, r *remote) (v visit) {
	name, readers := repo.KeyOf(r.Remote.URL), names(slices.Collect(maps.Values(r.readers))...)
	if r.Refusal != "" {
		return visit{found: []Finding{Git.found(Warning, fmt.Sprintf("%s is not read: %s", name, r.Refusal), "Change the AppProject or the apps; Argo CD refuses them too.", readers...)}}
	}
	session, err := pool.Open(ctx, r.Remote)
	var refs repo.Refs
	if err == nil {
		defer session.Close(ctx)
		refs, err = session.List(ctx)
	}
	if err != nil {
		fix := "Check its repository Secret, argocd-ssh-known-hosts-cm or argocd-tls-certs-cm, and that winnow's pod may connect to it."
		if !e.InPod {
			fix += " If only the cluster can reach it, run doctor in winnow's pod."
		}
		return visit{found: []Finding{Git.found(Failure, fmt.Sprintf("%s cannot be read: %s", name, oneLine(err)), fix, readers...)}}
	}
	v.listed = true
	for _, target := range slices.SortedFunc(maps.Keys(r.readers), func(a, b repo.Target) int { return cmp.Compare(a.String(), b.String()) }) {
		switch ref, tip := target.Resolve(refs); {
		case tip == "" && target.MayBeCommit():
		case tip == "":
			v.found = append(v.found, Git.found(Warning, fmt.Sprintf("%s has no ref for %s", name, target), "Push that ref, or correct the targetRevision.", names(r.readers[target])...))
		case len(r.annotated[target]) > 0:
			if err := e.audit(ctx, session, r, target, ref, tip, &v.audit); err != nil {
				v.found = append(v.found, Git.found(Failure, fmt.Sprintf("%s lists %s, but its files cannot be read: %s", name, target, oneLine(err)),
					"Check that the credentials may fetch, and that --git-timeout and the temporary folder suffice.", names(r.readers[target])...))
			}
		}
	}
	return v
}

func oneLine(err error) string { return strings.Join(strings.Fields(err.Error()), " ") }
