package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/argocd-winnow/winnow/internal/access"
	"github.com/argocd-winnow/winnow/internal/humanize"
	"github.com/argocd-winnow/winnow/internal/kube"
	"github.com/argocd-winnow/winnow/internal/order"
	"github.com/argocd-winnow/winnow/internal/settings"
)

const crossProjectFlag = "cross-project-dependencies"

func newGraph() *cobra.Command {
	var source appSource
	var output, crossProject string
	cmd := &cobra.Command{
		Use:   "graph",
		Short: "Print the order in which apps roll out",
		Long:  "Print the order in which apps roll out, from files or the cluster. It fails on a cycle, after printing.",
		Example: "  winnow graph --apps apps/\n" +
			"  winnow graph --output dot | dot -Tsvg > order.svg",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			render := map[string]func(*order.Graph) string{"text": (*order.Graph).Text, "mermaid": (*order.Graph).Mermaid, "dot": (*order.Graph).DOT}[output]
			if render == nil {
				return fmt.Errorf("--output is text, mermaid or dot, not %q", output)
			}
			pairs, err := settings.ParseProjectPairs(crossProject)
			if err != nil {
				return fmt.Errorf("--%s: %w", crossProjectFlag, err)
			}
			apps, sets, err := source.load(cmd)
			if err != nil {
				return err
			}
			if source.path != "" && len(sets) > 0 {
				warnTo(cmd)("ApplicationSets in files are not expanded, so their apps are left out; read the cluster, or add the output of argocd appset generate")
			}
			config, err := graphConfig(cmd, &source)
			if err != nil {
				return err
			}
			// The flag wins here, unlike in serve, so that a change can be tried before it is made.
			if text, set := config.ConfigMaps[kube.SettingsConfigMap][crossProjectFlag]; set && !cmd.Flags().Changed(crossProjectFlag) {
				if pairs, err = settings.ParseProjectPairs(text); err != nil {
					warnTo(cmd)(fmt.Sprintf("ignoring %s in %s: %v", crossProjectFlag, kube.SettingsConfigMap, err))
				}
			}
			graph := order.Build(apps, order.Rules{Cluster: access.New(config).Cluster, Allows: pairs.Allows, Namespace: config.Namespace})
			if _, err := io.WriteString(cmd.OutOrStdout(), render(graph)); err != nil {
				return err
			}
			if len(graph.Cycles) > 0 {
				return fmt.Errorf("dependency cycle: %s", humanize.Printable(strings.Join(graph.Cycles, "; ")))
			}
			return nil
		},
	}
	source.addFlags(cmd)
	flags := cmd.Flags()
	flags.StringVarP(&output, "output", "o", "text", "text, mermaid or dot; --format is the same")
	flags.StringVar(&crossProject, crossProjectFlag, "", "FROM:TO pairs of AppProjects (globs) whose apps may depend on each other's (default: the cluster's "+kube.SettingsConfigMap+", without --apps)")
	flags.SetNormalizeFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		if name == "format" {
			return "output"
		}
		return pflag.NormalizedName(name)
	})
	return cmd
}

// graphConfig returns as much of Argo CD's configuration as can be read, which for files is none.
func graphConfig(cmd *cobra.Command, source *appSource) (*kube.Config, error) {
	if source.path != "" {
		return &kube.Config{Namespace: cmp.Or(source.cluster.Namespace, "argocd")}, nil
	}
	client, err := kube.Connect(source.cluster)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), 30*time.Second)
	defer cancel()
	config, _ := kube.ReadConfig(ctx, client)
	if config.Secrets == nil {
		warnTo(cmd)("cannot read the cluster Secrets, so a destination's name and its server count as two clusters")
	}
	if config.ConfigMaps == nil && !cmd.Flags().Changed(crossProjectFlag) {
		warnTo(cmd)("cannot read " + kube.SettingsConfigMap + "; pass --" + crossProjectFlag + " if it sets that")
	}
	return config, nil
}
