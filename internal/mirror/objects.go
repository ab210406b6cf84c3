package mirror

import (
	"bufio"
	"bytes"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/argocd-winnow/winnow/internal/limits"
	"github.com/argocd-winnow/winnow/internal/repo"
)

// ErrMissing is returned for an object that the repository does not have.
var ErrMissing = errors.New("not in the repository")

// batch is one long-lived git cat-file --batch.
type batch struct {
	in     io.WriteCloser
	out    *bufio.Reader
	cancel context.CancelFunc
	wait   func() error
}

func (r *Repo) startBatch() (*batch, error) {
	ctx, cancel := context.WithCancel(context.Background())
	cmd := r.git.command(ctx, call{args: []string{"cat-file", "--batch"}})
	in, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	err := errors.Join(inErr, outErr)
	if err == nil {
		err = cmd.Start()
	}
	if r.git.observe != nil {
		r.git.observe("cat-file", err)
	}
	if err != nil {
		cancel()
		return nil, fmt.Errorf("git cat-file: %w", err)
	}
	return &batch{in: in, out: bufio.NewReaderSize(out, 64<<10), cancel: cancel, wait: cmd.Wait}, nil
}

func (b *batch) stop() {
	b.cancel()
	_ = b.wait() // It was killed, which is all that the error would say.
}

// object returns an object's type and content. Only blobs have a size limit.
func (r *Repo) object(ctx context.Context, id string) (kind string, data []byte, err error) {
	if !repo.IsCommit(id) {
		return "", nil, fmt.Errorf("%q is not an object id", id)
	}
	if err := ctx.Err(); err != nil {
		return "", nil, err
	}
	if r.batch == nil {
		if r.batch, err = r.startBatch(); err != nil {
			return "", nil, err
		}
	}
	defer time.AfterFunc(r.git.timeout, r.batch.cancel).Stop()
	kind, data, err = r.batch.read(id)
	if err != nil && !errors.Is(err, ErrMissing) && !errors.Is(err, ErrTooLarge) {
		r.Close()
		return "", nil, fmt.Errorf("git cat-file: reading %s: %w", id, err)
	}
	return kind, data, err
}

func (b *batch) read(id string) (kind string, data []byte, err error) {
	if _, err := io.WriteString(b.in, id+"\n"); err != nil {
		return "", nil, err
	}
	line, err := b.out.ReadString('\n')
	if err != nil {
		return "", nil, err
	}
	fields := strings.Fields(line)
	if len(fields) != 3 {
		return "", nil, fmt.Errorf("object %s is %w", id, ErrMissing)
	}
	size, err := strconv.Atoi(fields[2])
	if err != nil {
		return "", nil, err
	}
	if kind = fields[1]; kind == "blob" && size > limits.FileBytes {
		if _, err := b.out.Discard(size + 1); err != nil {
			return "", nil, err
		}
		return kind, nil, fmt.Errorf("the file is %w: over %d MiB", ErrTooLarge, limits.FileBytes>>20)
	}
	data = make([]byte, size+1)
	_, err = io.ReadFull(b.out, data)
	return kind, data[:size], err
}

// Blob returns a file's content. In a mirror, a file over limits.FileBytes is missing.
func (r *Repo) Blob(ctx context.Context, id string) ([]byte, error) {
	kind, data, err := r.object(ctx, id)
	if err == nil && kind != "blob" {
		return nil, fmt.Errorf("object %s is a %s, not a file", id, kind)
	}
	return data, err
}

// Tree returns the entries of a tree, or of a commit's root.
func (r *Repo) Tree(ctx context.Context, id string) ([]repo.Entry, error) {
	kind, data, err := r.object(ctx, id)
	if err == nil && kind == "commit" {
		line, _, _ := bytes.Cut(data, []byte("\n"))
		kind, data, err = r.object(ctx, strings.TrimPrefix(string(line), "tree "))
	}
	if err != nil {
		return nil, err
	}
	if kind != "tree" {
		return nil, fmt.Errorf("object %s is a %s, not a directory", id, kind)
	}
	return parseTree(data, len(id)/2)
}

// parseTree reads records of the form "mode name\0" and a binary id.
func parseTree(data []byte, idBytes int) ([]repo.Entry, error) {
	var entries []repo.Entry
	for len(data) > 0 {
		head, rest, _ := bytes.Cut(data, []byte{0})
		mode, name, ok := bytes.Cut(head, []byte(" "))
		if !ok || len(rest) < idBytes {
			return nil, errors.New("a tree object is cut short")
		}
		entries = append(entries, repo.Entry{Name: string(name), Kind: kindOf(string(mode)), ID: hex.EncodeToString(rest[:idBytes])})
		data = rest[idBytes:]
	}
	return entries, nil
}
