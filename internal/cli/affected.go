package cli

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/argocd-winnow/winnow/internal/offline"
)

func newAffected() *cobra.Command {
	var flags cloneFlags
	var from, to string
	cmd := &cobra.Command{
		Use:     "affected --from REV --to REV",
		Short:   "List the apps that a push must refresh, from a clone",
		Example: "  winnow affected --apps apps/ --repo . --from origin/main --to HEAD",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if from == "" || to == "" {
				return errors.New("--from and --to are required, as in --from HEAD~1 --to HEAD")
			}
			return flags.withScope(cmd, func(scope *offline.Scope) error {
				affected, err := scope.Affected(cmd.Context(), from, to)
				if err != nil {
					return err
				}
				return flags.output.write(cmd, affected, affected.WriteText)
			})
		},
	}
	flags.addFlags(cmd)
	flags.addNarrowFlag(cmd)
	cmd.Flags().StringVar(&from, "from", "", "commit before the push; all zeros for a new ref")
	cmd.Flags().StringVar(&to, "to", "", "commit after the push; all zeros for a deleted ref")
	return cmd
}
