package infer

import (
	"fmt"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"

	"github.com/argocd-winnow/winnow/internal/inputs"
	"github.com/argocd-winnow/winnow/internal/repo"
)

// outsideGit records an input that no commit holds. A push can still be judged,
// but the manifests may change without one, so they are never reused.
func (b *builder) outsideGit(format string, args ...any) {
	if b.outside == nil {
		b.outside = inputs.OutsideGit(fmt.Sprintf(format, args...))
	}
}

// userInfo is the part of a URL that may hold a password.
var userInfo = regexp.MustCompile(`://[^/]*@`)

// shown returns a remote reference without the parts that may hold a token.
func shown(ref string) string {
	address, _, _ := strings.Cut(ref, "?")
	return brief(userInfo.ReplaceAllString(address, "://"))
}

// rawAtCommit matches the URL of one file at a full commit id, on GitHub, GitLab, Gitea and Bitbucket Cloud.
var rawAtCommit = regexp.MustCompile(`^https://(raw\.githubusercontent\.com/[^/]+/[^/]+|[^?#]+/raw(/commit)?)/([0-9a-f]{40}|[0-9a-f]{64})/`)

// pinnedToCommit reports whether a remote base or file names a full commit id.
// A tag can be moved and a release's asset replaced, so neither counts.
func pinnedToCommit(ref string) bool {
	address, query, _ := strings.Cut(ref, "?")
	if rawAtCommit.MatchString(address) {
		return !strings.Contains(address, "/../")
	}
	values, err := url.ParseQuery(query)
	if err != nil {
		return false
	}
	// Kustomize takes version only when there is no ref.
	revision := values.Get("ref")
	if revision == "" {
		revision = values.Get("version")
	}
	return repo.IsCommit(revision)
}

// pinnedChart reports whether a repository and a version always give the same chart.
func pinnedChart(repository, version string) bool {
	switch scheme, _, isURL := strings.Cut(repository, "://"); {
	case strings.HasPrefix(scheme, "git+"):
		// The helm-git plugin packs a chart from a ref, whatever version it claims.
		return pinnedToCommit(repository)
	case isURL && scheme != "https" && scheme != "http" && scheme != "oci":
		return false
	}
	v, err := semver.StrictNewVersion(strings.TrimPrefix(strings.TrimPrefix(version, "="), "v"))
	// A pre-release, such as 1.0.0-SNAPSHOT or 0.0.0-main, is often published again under its name.
	return err == nil && v.Prerelease() == "" && v.String() != "0.0.0"
}

// unpinnedDependencies records a dependency that Helm may resolve to another chart tomorrow.
func (b *builder) unpinnedDependencies(c *chart) {
	// Argo CD downloads nothing unless one is missing from charts/, and then it downloads them all.
	if !slices.ContainsFunc(c.wanted, func(d dependency) bool { return !c.hasVendored(d.Name) }) {
		return
	}
	for _, wanted := range c.wanted {
		if wanted.isRemote() && !pinnedChart(wanted.Repository, wanted.Version) && !c.lockPins(wanted) {
			b.outsideGit("the chart dependency %s %s in %s, which is not pinned", brief(wanted.Name), brief(wanted.Version), c.via)
		}
	}
}

// hasVendored reports whether charts/ holds a chart, unpacked or as NAME-VERSION.tgz.
func (c *chart) hasVendored(name string) bool {
	archive := regexp.MustCompile(`^charts/` + regexp.QuoteMeta(name) + `-v?\d+\.\d+\.\d+[^/]*\.tgz$`)
	// A .helmignore may hide it from Helm.
	return slices.ContainsFunc(c.files, func(f chartFile) bool {
		return (f.name == "charts/"+name+"/Chart.yaml" || archive.MatchString(f.name)) && !c.mayIgnore(f.name)
	})
}

// lockPins reports whether the lock file fixes the version of a dependency.
func (c *chart) lockPins(wanted dependency) bool {
	if c.mayIgnore("Chart.lock") || c.mayIgnore("requirements.lock") {
		return false
	}
	pinned := false
	for _, locked := range c.locked {
		if locked.Name != wanted.Name {
			continue
		}
		if !pinnedChart(locked.Repository, locked.Version) {
			return false
		}
		pinned = true
	}
	return pinned
}

// parseHelmIgnore returns the patterns of a .helmignore.
func parseHelmIgnore(data []byte) ([]string, error) {
	var patterns []string
	for line := range strings.Lines(strings.TrimPrefix(string(data), "\ufeff")) {
		line = strings.TrimSpace(line)
		if line != "" && !strings.HasPrefix(line, "#") {
			patterns = append(patterns, line)
		}
	}
	return patterns, nil
}

// mayIgnore reports whether .helmignore may hide a file, or a directory above it.
func (c *chart) mayIgnore(name string) bool {
	for _, pattern := range c.ignored {
		// In Helm a negated pattern hides all that it does not match.
		if strings.HasPrefix(pattern, "!") {
			return true
		}
		pattern = strings.Trim(pattern, "/")
		for p := name; p != ""; p = parent(p) {
			whole, _ := path.Match(pattern, p)
			last, _ := path.Match(pattern, path.Base(p))
			if whole || last {
				return true
			}
		}
	}
	return false
}

// borrower records what else a source takes that reads value files from this
// repository. A chart from a Helm repository has no other place to say so.
func (b *builder) borrower(r *rendering) {
	if r.source.Plugin != nil || tool(r.app.SourceType(r.index)) == pluginTool {
		b.outsideGit("a config management plugin")
	}
	for _, file := range r.source.HelmFiles() {
		if strings.Contains(b.expand(r, file), "://") {
			b.outsideGit("the value file %s", shown(file))
		}
	}
}
