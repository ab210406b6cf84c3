package mirror

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/argocd-winnow/winnow/internal/limits"
	"github.com/argocd-winnow/winnow/internal/repo"
)

const (
	// keptRefs is how many fetched commits get a ref, which lets the next fetch be a small one.
	keptRefs = 16
	// repackAfter bounds the packs in a mirror, since each fetch adds one.
	repackAfter = 64
	// splitFetches bounds the search for the commits that a server no longer has.
	splitFetches = 32
	// forgetAbsent is when a commit that could not be had is worth asking for again.
	forgetAbsent = 10 * time.Minute
)

// Session is the sole use of one mirror, until Close.
type Session struct {
	*Repo
	pool    *Pool
	mirror  *entry
	remote  Remote
	fetched bool
	damaged bool
}

// remoteCall runs a command that talks to the remote.
func (s *Session) remoteCall(ctx context.Context, c call) ([]byte, error) {
	access, err := newAccess(ctx, s.remote, &s.mirror.tokens)
	if err != nil {
		return nil, err
	}
	defer access.close()
	defer s.pool.admit(ctx)()
	c.env, c.config = access.env, append(c.config, access.config...)
	return s.git.run(ctx, c)
}

// List asks the server for its refs.
func (s *Session) List(ctx context.Context) (repo.Refs, error) {
	out, err := s.remoteCall(ctx, call{args: []string{"ls-remote", "--symref", "origin"}, timeout: limits.ListTimeout, outside: true})
	if err != nil {
		return repo.Refs{}, err
	}
	return parseRefs(string(out)), nil
}

func parseRefs(out string) repo.Refs {
	refs := repo.Refs{Commits: map[string]string{}, TagObjects: map[string]string{}}
	for line := range strings.Lines(out) {
		// Cloned, so that a cursor does not keep the whole listing alive.
		value, name, _ := strings.Cut(strings.Clone(strings.TrimSuffix(line, "\n")), "\t")
		tag, peeled := strings.CutSuffix(name, "^{}")
		switch target, symbolic := strings.CutPrefix(value, "ref: "); {
		case symbolic && name == "HEAD":
			refs.Head = target
		case !repo.IsCommit(value):
		case peeled:
			refs.TagObjects[tag], refs.Commits[tag] = refs.Commits[tag], value
		default:
			refs.Commits[name] = value
		}
	}
	return refs
}

// Fetch makes the tips available, given as ref and commit, and as many of the
// older commits as the server will give. It returns the older ones that cannot be had.
func (s *Session) Fetch(ctx context.Context, tips map[string]string, older []string) (absent []string, err error) {
	absent, err = s.fetchAll(ctx, tips, older)
	if err == nil || ctx.Err() != nil {
		s.mirror.failures = 0
		return absent, err
	}
	// The server has just listed these tips, so the fault may well be on this disk.
	s.mirror.failures++
	full := mentions(err, "No space left", "no space left", "Disk quota", "disk quota")
	if !full && s.mirror.failures != 2 && !mentions(err, "corrupt", "bad object", "not a git repository", ".lock", "pack", "cat-file", "bad config", "shallow") {
		return nil, err
	}
	s.wipe()
	if full {
		s.pool.evict(0)
	}
	return s.fetchAll(ctx, tips, older)
}

func (s *Session) fetchAll(ctx context.Context, tips map[string]string, older []string) ([]string, error) {
	wanted := slices.Compact(slices.Sorted(maps.Values(tips)))
	if len(wanted) == 0 && len(older) == 0 {
		return nil, nil
	}
	if err := s.create(ctx, slices.Concat(wanted, older)[0]); err != nil {
		return nil, err
	}
	wanted, err := s.lacking(ctx, wanted)
	if err != nil {
		return nil, err
	}
	if len(wanted) > 0 {
		if err := s.fetchCommits(ctx, wanted, true); err != nil {
			if !refusesCommits(err) && !mentions(err, "not our ref") {
				return nil, err
			}
			if err := s.fetchHistory(ctx, tips, err); err != nil {
				return nil, err
			}
		}
		if wanted, err = s.lacking(ctx, wanted); err != nil {
			return nil, err
		} else if len(wanted) > 0 {
			return nil, fmt.Errorf("the server lists commit %s but did not send it", wanted[0])
		}
	}
	return s.fetchOlder(ctx, tips, older)
}

func (s *Session) fetchOlder(ctx context.Context, tips map[string]string, older []string) ([]string, error) {
	older, err := s.lacking(ctx, older)
	if err != nil || len(older) == 0 {
		return nil, err
	}
	maps.DeleteFunc(s.mirror.absent, func(_ string, since time.Time) bool { return time.Since(since) > forgetAbsent })
	ask := slices.DeleteFunc(slices.Clone(older), func(id string) bool { return !s.mirror.absent[id].IsZero() })
	// One commit that the server lacks fails the whole fetch, so halve until it stands alone.
	for queue, budget := [][]string{ask}, splitFetches; len(ask) > 0 && len(queue) > 0 && budget > 0; budget-- {
		group := queue[0]
		queue = queue[1:]
		switch err := s.fetchCommits(ctx, group, false); {
		case interrupted(err), mentions(err, "unable to access", "Connection refused", "No space left"):
			return nil, err
		case refusesCommits(err):
			if err := s.fetchHistory(ctx, tips, err); err != nil {
				return nil, err
			}
			queue = nil
		case err != nil && len(group) > 1:
			queue = append(queue, group[:len(group)/2], group[len(group)/2:])
		}
	}
	absent, err := s.lacking(ctx, older)
	for _, id := range absent {
		if s.mirror.absent[id].IsZero() {
			s.mirror.absent[id] = time.Now()
		}
	}
	return absent, err
}

func refusesCommits(err error) bool {
	return mentions(err, "unadvertised object", "dumb http", "does not support shallow")
}

// fetchCommits fetches commits by id, without their history.
func (s *Session) fetchCommits(ctx context.Context, ids []string, keep bool) error {
	specs := slices.Clone(ids)
	for i := 0; keep && i < min(len(specs), keptRefs); i++ {
		s.mirror.nextRef = (s.mirror.nextRef + 1) % keptRefs
		specs[i] = fmt.Sprintf("+%s:refs/kept/%d", ids[i], s.mirror.nextRef)
	}
	return s.fetch(ctx, specs, partial(), "--depth=1")
}

// fetchHistory fetches refs by name with all their history, for a server that will not give a commit by its id.
func (s *Session) fetchHistory(ctx context.Context, tips map[string]string, refusal error) error {
	var specs, flags []string
	for i, ref := range slices.Sorted(maps.Keys(tips)) {
		specs = append(specs, "+"+ref+":refs/history/"+strconv.Itoa(i))
	}
	if _, err := os.Stat(filepath.Join(s.git.gitDir, "shallow")); err == nil {
		flags = []string{"--unshallow"}
	}
	if len(specs) == 0 {
		return nil
	}
	// From static files, a partial mirror starts another fetch for each object that it lacks, without end.
	if mentions(refusal, "dumb http") {
		return s.fetch(ctx, specs, storage(), flags...)
	}
	return s.fetch(ctx, specs, partial(), flags...)
}

// storage leaves the packing of a mirror to Close.
func storage() []string {
	return []string{"gc.auto", "0", "maintenance.auto", "false", "fetch.unpackLimit", "1", "pack.threads", "1", "repack.writeBitmaps", "false"}
}

// partial marks the mirror as partial for one call only. Other calls then
// report a large file as missing, and never try to fetch it.
func partial() []string {
	return append(storage(), "remote.origin.promisor", "true", "remote.origin.partialclonefilter", "blob:limit="+strconv.Itoa(limits.FileBytes+1))
}

func (s *Session) fetch(ctx context.Context, specs, config []string, flags ...string) error {
	s.fetched = true
	args := append([]string{"fetch", "--quiet", "--no-tags", "--no-recurse-submodules", "--no-write-fetch-head", "--stdin"}, flags...)
	_, err := s.remoteCall(ctx, call{args: append(args, "origin"), stdin: strings.Join(specs, "\n") + "\n", config: config})
	return err
}

func (s *Session) lacking(ctx context.Context, ids []string) ([]string, error) {
	var lacking []string
	for _, id := range ids {
		if kind, _, err := s.object(ctx, id); errors.Is(err, ErrMissing) || kind != "commit" && kind != "" {
			lacking = append(lacking, id)
		} else if err != nil {
			return nil, err
		}
	}
	return lacking, nil
}

// create makes the mirror if it is not there, for ids as long as the sample.
func (s *Session) create(ctx context.Context, sample string) error {
	if _, err := os.Stat(filepath.Join(s.git.gitDir, "HEAD")); err == nil {
		return nil
	}
	s.wipe()
	if err := os.MkdirAll(s.git.gitDir, 0o700); err != nil {
		return fmt.Errorf("cannot use the cache folder: %w", err)
	}
	format := "--object-format=sha1"
	if len(sample) > 40 {
		format = "--object-format=sha256"
	}
	_, err := s.git.text(ctx, "init", "--quiet", "--bare", "--template=", format)
	return err
}

func (s *Session) wipe() {
	s.Repo.Close()
	_ = os.RemoveAll(s.git.gitDir) // What stays behind fails the next fetch, which says why.
	clear(s.mirror.absent)
	s.fetched, s.damaged = true, false
}

// Diff is Repo.Diff for commits that Fetch has made available.
func (s *Session) Diff(ctx context.Context, from, to string) ([]repo.Change, error) {
	changes, err := s.Repo.Diff(ctx, from, to)
	s.suspect(err)
	return changes, err
}

// Tree is Repo.Tree for a commit that Fetch has made available.
func (s *Session) Tree(ctx context.Context, id string) ([]repo.Entry, error) {
	entries, err := s.Repo.Tree(ctx, id)
	s.suspect(err)
	return entries, err
}

// Blob is Repo.Blob for a commit that Fetch has made available.
func (s *Session) Blob(ctx context.Context, id string) ([]byte, error) {
	data, err := s.Repo.Blob(ctx, id)
	if errors.Is(err, ErrMissing) {
		return nil, fmt.Errorf("the file is %w: over %d MiB", ErrTooLarge, limits.FileBytes>>20)
	}
	s.suspect(err)
	return data, err
}

// Damaged reports whether a read failed that a whole mirror would have served.
// Close then drops the mirror, and the next session fetches it anew.
func (s *Session) Damaged() bool { return s.damaged }

func (s *Session) suspect(err error) {
	s.damaged = s.damaged || err != nil && !interrupted(err) && !errors.Is(err, ErrTooLarge)
}

// Close tidies the mirror and frees it for the next session.
func (s *Session) Close(ctx context.Context) {
	s.Repo.Close()
	if s.damaged {
		s.wipe()
	}
	if s.fetched {
		packs, _ := filepath.Glob(filepath.Join(s.git.gitDir, "objects", "pack", "*.pack"))
		if len(packs) > repackAfter {
			_, err := s.git.run(ctx, call{args: []string{"repack", "-a", "-d", "-q", "-n", "--window=0"}, config: partial()})
			if err != nil && ctx.Err() == nil {
				s.wipe()
			}
		}
	}
	s.pool.release(s.mirror, s.fetched)
}
