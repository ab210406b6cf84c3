package cli

import (
	"github.com/spf13/cobra"

	"github.com/argocd-winnow/winnow/internal/demo"
	"github.com/argocd-winnow/winnow/internal/server"
)

func newDemo() *cobra.Command {
	opts := demo.Options{Version: version()}
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Watch winnow filter pushes to 600 apps, with no cluster",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return demo.Run(cmd.Context(), opts, cmd.OutOrStdout()) },
	}
	cmd.Flags().BoolVar(&opts.Once, "once", false, "exit after the pushes, and do not stay to serve the status page")
	cmd.Flags().StringVar(&opts.AdminListen, "admin-listen", server.Defaults().AdminListen, "address for the status page; a free port if it is taken")
	return cmd
}
