package cli

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/argocd-winnow/winnow/internal/argo"
	"github.com/argocd-winnow/winnow/internal/decide"
	"github.com/argocd-winnow/winnow/internal/humanize"
	"github.com/argocd-winnow/winnow/internal/infer"
	"github.com/argocd-winnow/winnow/internal/kube"
	"github.com/argocd-winnow/winnow/internal/mirror"
	"github.com/argocd-winnow/winnow/internal/offline"
	"github.com/argocd-winnow/winnow/internal/offline/appfile"
	"github.com/argocd-winnow/winnow/internal/repo"
)

// appSource is where a command finds Applications: in files, or else in the cluster.
type appSource struct {
	path    string
	cluster kube.Options
}

func (s *appSource) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&s.path, "apps", "", "YAML or JSON file or directory with the Applications, or - for standard input (default: the cluster)")
	flags.StringVar(&s.cluster.Kubeconfig, "kubeconfig", "", "kubeconfig of the cluster, without --apps (default: as kubectl)")
	flags.StringVar(&s.cluster.Namespace, "namespace", "", "Argo CD's namespace, and that of apps in files that name none (default: the context's, or argocd)")
	flags.StringSliceVar(&s.cluster.AppNamespaces, "application-namespaces", nil, "other namespaces to read apps from, without --apps (default: Argo CD's setting)")
}

func (s *appSource) load(cmd *cobra.Command) ([]*argo.App, []*argo.AppSet, error) {
	if s.path != "" {
		return appfile.Load(s.path, cmd.InOrStdin(), cmp.Or(s.cluster.Namespace, "argocd"), warnTo(cmd))
	}
	// An unset shell variable must not turn a check of files into a look at the cluster.
	if cmd.Flags().Changed("apps") {
		return nil, nil, errors.New("--apps is empty")
	}
	apps, sets, err := kube.ListAll(cmd.Context(), s.cluster)
	if err != nil {
		return nil, nil, fmt.Errorf("%w (or pass --apps to read files)", err)
	}
	if len(apps)+len(sets) == 0 {
		return nil, nil, errors.New("found no Application in the cluster: check --namespace, or pass --apps to read files")
	}
	return apps, sets, nil
}

func warnTo(cmd *cobra.Command) func(string) {
	return func(text string) { _, _ = fmt.Fprintln(cmd.ErrOrStderr(), "warning:", humanize.Printable(text)) }
}

// cloneFlags are those that the commands which judge apps against a clone share.
type cloneFlags struct {
	apps            appSource
	dir, url, ref   string
	aliases, narrow string
	output          outputFormat
}

func (f *cloneFlags) addFlags(cmd *cobra.Command) {
	f.apps.addFlags(cmd)
	flags := cmd.Flags()
	flags.StringVar(&f.dir, "repo", ".", "clone of the repository, bare or not")
	flags.StringVar(&f.url, "repo-url", "", "URL by which the apps name it (default: its origin, or the only one that they name)")
	flags.StringVar(&f.ref, "ref", "", "branch or tag that the apps follow (default: the default branch, or the only one that they follow)")
	flags.StringVar(&f.aliases, "repo-aliases", "", "other names of the repository, as URL=URL pairs separated by commas")
	f.output = "text"
	flags.VarP(&f.output, "output", "o", "text or json")
}

func (f *cloneFlags) addNarrowFlag(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.narrow, "narrow-annotations", "warn", "for a changed input that an annotation leaves out: warn or refresh")
}

// withScope checks the flags, reads the apps, and runs a command while the clone is open.
func (f *cloneFlags) withScope(cmd *cobra.Command, run func(*offline.Scope) error) error {
	if f.narrow != "" && f.narrow != "warn" && f.narrow != "refresh" {
		return fmt.Errorf("--narrow-annotations is warn or refresh, not %q", f.narrow)
	}
	aliases, err := repo.ParseAliases(f.aliases)
	if err != nil {
		return fmt.Errorf("--repo-aliases: %w", err)
	}
	apps, sets, err := f.apps.load(cmd)
	if err != nil {
		return err
	}
	clone, err := mirror.Open(cmd.Context(), f.dir)
	if err != nil {
		return fmt.Errorf("--repo: %w", err)
	}
	defer clone.Close()
	scope, err := offline.NewScope(cmd.Context(), clone, apps, sets, offline.Options{
		RepoURL: f.url, Ref: f.ref, Warn: warnTo(cmd),
		Infer:  infer.Options{Namespace: f.apps.cluster.Namespace, Aliases: aliases},
		Decide: decide.Options{RefreshNarrow: f.narrow == "refresh"},
	})
	if err != nil {
		return err
	}
	return run(scope)
}
