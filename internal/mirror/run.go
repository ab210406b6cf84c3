// Package mirror reads Git repositories through the git program: a user's
// clone, or a bare, shallow, partial mirror that it keeps of a remote. It never
// checks anything out, and credentials reach git only through its environment.
package mirror

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"
)

// runner starts git processes for one repository.
type runner struct {
	gitDir  string
	timeout time.Duration
	// observe, when set, hears of every process that ends.
	observe func(command string, err error)
	started atomic.Int64
}

// call is one run of git.
type call struct {
	args  []string
	stdin string
	env   []string
	// config holds keys and values in turn.
	config  []string
	timeout time.Duration
	// outside runs it in no repository.
	outside bool
}

func (r *runner) command(ctx context.Context, c call) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "git", c.args...)
	cmd.Dir = "/"
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool {
		// Traces would print credentials; the others would point git elsewhere.
		return slices.ContainsFunc([]string{"GIT_TRACE", "GIT_CURL_VERBOSE=", "GIT_DIR=", "GIT_WORK_TREE=", "GIT_INDEX_FILE=",
			"GIT_OBJECT_DIRECTORY=", "GIT_ASKPASS=", "SSH_ASKPASS=", "WINNOW_"}, func(p string) bool { return strings.HasPrefix(v, p) })
	})
	cmd.Env = append(cmd.Env, "LC_ALL=C", "GIT_TERMINAL_PROMPT=0", "GIT_NO_REPLACE_OBJECTS=1")
	if !c.outside {
		cmd.Env = append(cmd.Env, "GIT_DIR="+r.gitDir)
	}
	cmd.Env = append(cmd.Env, c.env...)
	if len(c.config) > 0 {
		cmd.Env = append(cmd.Env, fmt.Sprintf("GIT_CONFIG_COUNT=%d", len(c.config)/2))
	}
	for i := 0; i < len(c.config); i += 2 {
		cmd.Env = append(cmd.Env, fmt.Sprintf("GIT_CONFIG_KEY_%d=%s", i/2, c.config[i]), fmt.Sprintf("GIT_CONFIG_VALUE_%d=%s", i/2, c.config[i+1]))
	}
	// A time-out must also end the helpers that git starts.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = time.Second
	r.started.Add(1)
	return cmd
}

func (r *runner) run(ctx context.Context, c call) ([]byte, error) {
	timeout := r.timeout
	if c.timeout > 0 {
		timeout = min(timeout, c.timeout)
	}
	timed, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	cmd := r.command(timed, c)
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if c.stdin != "" {
		cmd.Stdin = strings.NewReader(c.stdin)
	}
	err := cmd.Run()
	switch {
	case err == nil:
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case timed.Err() != nil:
		err = fmt.Errorf("git %s: no answer in %s: %w", c.args[0], timeout, context.DeadlineExceeded)
	case stderr.Len() > 0:
		err = fmt.Errorf("git %s: %s", c.args[0], oneLine(stderr.String()))
	default:
		err = fmt.Errorf("git %s: %w", c.args[0], err)
	}
	if r.observe != nil {
		r.observe(c.args[0], err)
	}
	return stdout.Bytes(), err
}

func (r *runner) text(ctx context.Context, args ...string) (string, error) {
	out, err := r.run(ctx, call{args: args})
	return strings.TrimSpace(string(out)), err
}

const messageBytes = 400

// oneLine keeps the end of what git said, where the cause is.
func oneLine(s string) string {
	s = strings.Join(strings.Fields(s), " ")
	return strings.ToValidUTF8(s[max(len(s)-messageBytes, 0):], "")
}

func mentions(err error, phrases ...string) bool {
	return err != nil && slices.ContainsFunc(phrases, func(p string) bool { return strings.Contains(err.Error(), p) })
}

func interrupted(err error) bool {
	return errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded)
}
