package cli

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/argocd-winnow/winnow/internal/offline"
)

func newAudit() *cobra.Command {
	var flags cloneFlags
	var rev string
	var brief bool
	cmd := &cobra.Command{
		Use:   "audit",
		Short: "Show each app's inputs, and check its path annotations against them",
		Long: "Show each app's inputs and the files that lead to them, and check its path annotations against them.\n" +
			"It fails when an annotation leaves out an input.",
		Example: "  winnow audit --apps apps/ --repo . --brief",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return flags.withScope(cmd, func(scope *offline.Scope) error {
				audit, err := scope.Audit(cmd.Context(), rev)
				if err == nil {
					err = flags.output.write(cmd, audit, func(w io.Writer) error { return audit.WriteText(w, brief) })
				}
				if err == nil && audit.Count(offline.Narrow) > 0 {
					err = fmt.Errorf("the annotation is too narrow on %d of %d apps", audit.Count(offline.Narrow), len(audit.Apps))
				}
				return err
			})
		},
	}
	flags.addFlags(cmd)
	cmd.Flags().StringVar(&rev, "rev", "", "commit to read (default: --ref if given, or else HEAD)")
	cmd.Flags().BoolVar(&brief, "brief", false, "in text, show only the apps and inputs that need attention")
	return cmd
}
